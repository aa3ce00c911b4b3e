#!/usr/bin/env python3
"""`collect upload` of a 1 GiB trace beside rclone, to one MinIO; and its memory for 2 GiB."""

import contextlib
import json
import os
import socket
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from common import GPUGAUGE, Cost, cost, peer

ROUNDS = 5
MIB = 1 << 20
SHAPES = {"one file of 1 GiB": [1024], "256 files of 4 MiB": [4] * 256}
USER, PASSWORD, S3_PORT, MONGO_PORT = "bench", "bench-password", 9000, 27017


@contextlib.contextmanager
def server(argv: list[str], port: int) -> Iterator[None]:
    with subprocess.Popen(argv, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            while True:
                assert process.poll() is None, f"{argv[0]} did not start"
                with socket.socket() as probe:
                    if probe.connect_ex(("127.0.0.1", port)) == 0:
                        break
                time.sleep(0.1)
            yield
        finally:
            process.kill()


def configure() -> None:
    endpoint = f"http://127.0.0.1:{S3_PORT}"
    os.environ.update(MINIO_ROOT_USER=USER, MINIO_ROOT_PASSWORD=PASSWORD, MINIO_UPDATE="off")
    os.environ.update(RCLONE_S3_ACCESS_KEY_ID=USER, RCLONE_S3_SECRET_ACCESS_KEY=PASSWORD)
    os.environ.update(RCLONE_S3_PROVIDER="Minio", RCLONE_S3_ENDPOINT=endpoint, RCLONE_CONFIG="")
    os.environ.pop("AWS_CA_BUNDLE", None)
    keys = {"access-key-id": USER, "secret-access-key": PASSWORD}
    secrets = {
        "s3": {"bucket": "bench", "endpoint": endpoint, **keys},
        "mongodb": {"host": "127.0.0.1", "port": MONGO_PORT, "database": "bench"},
    }
    Path("etc").mkdir()
    Path("etc/secrets.yaml").write_text(json.dumps(secrets))


def write_trace(sizes_mib: list[int]) -> Path:
    folder = Path(tempfile.mkdtemp(dir="."))
    (folder / "INFO").write_text("Title: bench\n")
    (folder / "kernelslist.g").write_text("kernel-0.traceg\n")
    for number, size_mib in enumerate(sizes_mib):
        with open(folder / f"kernel-{number}.traceg", "wb") as file:
            file.writelines([os.urandom(MIB)] * size_mib)
    return folder


def upload(source: Path) -> Cost:
    """Of a new case, since tracing one again would also delete its old folder."""
    name = f"trace-{time.time_ns()}"
    folder = Path("tmp/mnt-collector/traces", name).resolve()
    folder.mkdir(parents=True)
    for file in source.iterdir():
        os.link(file, folder / file.name)
    row = os.urandom(12).hex(), name, str(folder), f"traces/{name}"
    with contextlib.closing(sqlite3.connect("gpugauge.db")) as store, store:
        store.execute(
            "INSERT INTO traces (id, benchmark, folder, s3_path, owed_to, suite, param)"
            " VALUES (?, ?, ?, ?, ?, 'bench', '{}')",
            [*row, os.path.realpath("etc/secrets.yaml")],
        )
    return cost([GPUGAUGE, "collect", "upload", "--work-dir", "tmp"])


def empty_bucket(rclone: str, source: Path) -> None:
    """Proves first that all of the trace arrived."""
    size = json.loads(subprocess.check_output([rclone, "size", "--json", ":s3:bench"]))
    assert size["bytes"] == sum(file.stat().st_size for file in source.iterdir())
    subprocess.run([rclone, "delete", ":s3:bench"], check=True)
    os.sync()


def compare(rclone: str) -> None:
    subprocess.run([rclone, "mkdir", ":s3:bench"], check=True)
    Path("gpugauge.db").touch()
    subprocess.run([GPUGAUGE, "collect", "upload"], check=True)
    for shape, sizes_mib in SHAPES.items():
        source, ours, theirs = write_trace(sizes_mib), [], []
        os.sync()
        for _ in range(ROUNDS):
            ours.append(upload(source))
            empty_bucket(rclone, source)
            theirs.append(cost([rclone, "copy", str(source), ":s3:bench/rclone"]))
            empty_bucket(rclone, source)
        for name, costs in ("gpugauge", ours), ("rclone", theirs):
            times = [each.wall_s for each in costs]
            print(
                f"{shape}, {name}: {statistics.median(times):.2f} s ({min(times):.2f} to"
                f" {max(times):.2f}), {max(each.peak_mib for each in costs):.0f} MiB"
            )
    print(f"one file of 2 GiB, gpugauge: {upload(write_trace([2048])).peak_mib:.0f} MiB")


def main() -> None:
    # MongoDB has no authentication here, so it runs only in a network of its own.
    if sys.argv[1:] != ["--isolated"]:
        isolate = ["unshare", "--net", *["--map-root-user"] * (os.geteuid() != 0)]
        os.execvp(isolate[0], [*isolate, sys.executable, __file__, "--isolated"])
    assert not subprocess.check_output(["ip", "link", "show", "up"]), "this network is in use"
    subprocess.run("ip link set lo up", shell=True, check=True)
    rclone = peer("rclone", "rclone")
    minio = [peer("minio", "minio-server"), "server", "minio", "--certs-dir", "certs"]
    mongod = [peer("mongod", "mongodb"), "--dbpath", "mongo", "--nounixsocket"]
    with tempfile.TemporaryDirectory() as name:
        os.chdir(name)
        Path("mongo").mkdir()
        configure()
        with server([*minio, "--address", f"127.0.0.1:{S3_PORT}"], S3_PORT):
            with server(mongod, MONGO_PORT):
                compare(rclone)


if __name__ == "__main__":
    main()
