"""A driver that takes long to start is waited for, and one that hangs is given up."""

import json

import pytest
from sysfs import amd_card

HANGS_AT_ATTACH = "state=hung", "hang=attach"
# The driver attaches its GPUs one after another, 3 s apart.
ONE_BY_ONE = [(3 * (gpu + 1), "set", f"{gpu}.state=ok") for gpu in range(8)]
SLOW = {
    "load": (["init-ms=30000"], []),
    "each GPU": (["attach-ms=3000"], []),
    "attach in turn": (HANGS_AT_ATTACH, ONE_BY_ONE),
    "attach together": (HANGS_AT_ATTACH, [(30, "set", "state=ok")]),
}


@pytest.mark.parametrize("start", SLOW)
def test_slow_driver_is_waited_for(virtual, start):
    settings, events = SLOW[start]
    done = virtual.prepare(1, "gpus=8", *settings, events=events)("status", "--json")
    assert [gpu["power_w"] for gpu in json.loads(done.stdout)["gpus"]] == [60] * 8
    (message,) = done.stderr.splitlines()
    assert "waiting for the GPU driver" in message
    virtual.prepare(1, "gpus=8", *settings, events=events)
    assert virtual.by_run(["--seconds", 5]) == pytest.approx((1500, 1500, False), rel=0.01)


def test_quick_driver_is_not_mentioned(virtual):
    assert virtual.prepare(1, "attach-ms=1500")("status").stderr == ""


@pytest.mark.parametrize("settings", [["init=hang"], HANGS_AT_ATTACH])
def test_hung_driver_gets_an_answer_and_no_job_runs_unmeasured(virtual, settings):
    virtual.prepare(1, *settings, events=[(65, "interrupt")])
    done = virtual("run", "--", *virtual.sim.work("--seconds", 1), status=1)
    assert "driver does not answer" in done.stderr and not virtual.sim.truth()["workloads"]


def test_hung_driver_does_not_hide_amd(virtual):
    amd_card(virtual.sysroot)
    done = virtual.prepare(1, "init=hang")("status")
    assert "RX 580" in done.stdout and "does not answer" in done.stderr
    assert "reboot" not in done.stderr


def test_gpu_that_never_attaches_hides_no_other(virtual):
    virtual.prepare(1, "gpus=3", "1.state=hung", "1.hang=attach", events=[(10, "interrupt")])
    found = virtual.json("status")["gpus"]
    assert [gpu["state"] for gpu in found] == ["ok", "lost", "ok"]
    assert "does not answer" in found[1]["problem"]
