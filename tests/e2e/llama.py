"""llama.cpp's real server, with a model of one tiny layer that says "a" for ever."""

import json
import os
import struct

import pytest
from services import PROGRAMS, Daemon, relay

PROGRAM = PROGRAMS.parent / "llama/bin/llama-server"
WIDTH, ALIGNMENT = 32, 32
WORDS = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256))]
UNKNOWN, CONTROL, BYTE = 2, 3, 6


def text(value):
    return struct.pack("<Q", len(value.encode())) + value.encode()


def typed(value):
    """GGUF's number for its type, and its bytes."""
    if isinstance(value, list):
        items = [typed(item) for item in value]
        kind = 5 if isinstance(value[0], int) else items[0][0]
        return 9, struct.pack("<IQ", kind, len(items)) + b"".join(data for _, data in items)
    if isinstance(value, str):
        return 8, text(value)
    if isinstance(value, float):
        return 6, struct.pack("<f", value)
    return 4, struct.pack("<I", value)


def write_model(path):
    """All its weights are 0."""
    facts = {
        "general.architecture": "llama",
        "llama.context_length": 512,
        "llama.embedding_length": WIDTH,
        "llama.feed_forward_length": WIDTH,
        "llama.block_count": 1,
        "llama.attention.head_count": 1,
        "llama.attention.layer_norm_rms_epsilon": 1e-5,
        "tokenizer.ggml.model": "llama",
        "tokenizer.ggml.tokens": WORDS,
        "tokenizer.ggml.token_type": [UNKNOWN, CONTROL, CONTROL] + [BYTE] * 256,
    }
    shapes = {"token_embd": [WIDTH, len(WORDS)], "output_norm": [WIDTH]}
    shapes |= {f"blk.0.{name}_norm": [WIDTH] for name in ("attn", "ffn")}
    for name in "attn_q attn_k attn_v attn_output ffn_gate ffn_up ffn_down".split():
        shapes[f"blk.0.{name}"] = [WIDTH, WIDTH]
    head, size = b"GGUF" + struct.pack("<IQQ", 3, len(shapes), len(facts)), 0
    for key, value in facts.items():
        kind, data = typed(value)
        head += text(key) + struct.pack("<I", kind) + data
    for name, shape in shapes.items():
        head += text(f"{name}.weight") + struct.pack(f"<I{len(shape)}Q", len(shape), *shape)
        head += struct.pack("<IQ", 0, size)
        size += 4 * shape[0] * (shape[1:] or [1])[0]
    path.write_bytes(head + bytes(-len(head) % ALIGNMENT + size))


class Llama(Daemon):
    """Start it in a network namespace of its own."""

    port = 8080
    url = f"http://127.0.0.1:{port}/metrics"

    def __init__(self, folder):
        if not PROGRAM.exists():
            (pytest.fail if os.environ.get("CI") else pytest.skip)("run scripts/install-services")
        write_model(folder / "tiny.gguf")
        self.env = {"HOME": str(folder)}
        self.argv = [PROGRAM, "--model", folder / "tiny.gguf", "--metrics", "--threads", 1]
        self.argv += ["--host", "127.0.0.1", "--port", self.port, "--ctx-size", 512]

    def is_ready(self):
        return relay(self.port, "GET", "/health", {}, b"")[0] == 200

    def complete(self, prompt, tokens):
        """Gives the server's own account of the request."""
        request = {"prompt": prompt, "n_predict": tokens, "cache_prompt": False}
        request["logit_bias"] = [[WORDS.index("<0x61>"), 100]]
        status, _, body = relay(self.port, "POST", "/completion", {}, json.dumps(request))
        assert status == 200, body
        return json.loads(body)["timings"]
