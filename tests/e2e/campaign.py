"""Lays a folder out as for `gpugauge collect`, with the programs in tests/standins."""

import json
import shutil

from program import BUILD, ROOT

STANDINS = ROOT / "tests/standins"
CUDA = "release 12.5"
NVCC = f"#!/bin/sh\necho 'Cuda compilation tools, {CUDA}, V12.5.82'\n"


class Campaign:
    """A case of size N has kernels of 1,000 N and 2,000 N ns, and simulates as 2,000 N cycles."""

    def __init__(self, gpugauge):
        self.program, self.folder = gpugauge, gpugauge.folder
        for name in "lib", "bin":
            (self.folder / name).mkdir()
        shutil.copy(BUILD / "tests/shim/libtracer.so", self.folder / "lib/tracer_tool.so")
        shutil.copy(STANDINS / "post-processor", self.folder / "lib/post-traces-processing")
        self.write("bin/nvcc", NVCC).chmod(0o755)
        gpugauge.env["PATH"] = f"{self.folder / 'bin'}:{STANDINS}:{gpugauge.env['PATH']}"

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    def cases(self, *args, name="etc/collects.yaml", title="atax", suite="poly", **settings):
        """Each of `args` is a dict, or a size. Settings have "_" for "-"."""
        args = [one if isinstance(one, dict) else {"size": one} for one in args]
        case = {"title": title, "suite": suite, "command": "benchmark", "args": args}
        self.write_yaml(name, {"repeat_times": 1, **settings, "cases": [case]})
        return name

    def model(self, *ids, name="etc/simulations.yaml", version="1.0", args=None, **settings):
        experiment = {"version": version, "message": "base", "runfile": str(STANDINS / "simulator")}
        settings["experiment"] = {**experiment, "args": args}
        self.write_yaml(name, {**settings, "trace_id": ids})
        return name

    def write_yaml(self, name, settings):
        lines = [f"{key.replace('_', '-')}: {json.dumps(settings[key])}\n" for key in settings]
        self.write(name, "".join(lines))

    def args(self, command, *flags):
        quick = ["--min-time", 0] if command in ("profiles", "schedule") else []
        return "collect", command, *quick, *flags

    def __call__(self, command, *flags, **options):
        return self.program(*self.args(command, *flags), **options)

    def json(self, command, *flags, **options):
        return json.loads(self(command, "--json", *flags, **options).stdout)

    def calls(self):
        """The benchmark's, since this was last asked."""
        log = self.folder / "calls.log"
        lines = log.read_text().splitlines() if log.exists() else []
        if lines:  # an empty log is about to be written
            log.unlink()
        return [json.loads(line) for line in lines]

    def scratch(self):
        return list(self.folder.glob("tmp/mnt-collector/scratch/*"))
