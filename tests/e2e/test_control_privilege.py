"""Ordinary users, real sudo, and the guardian as a boundary between them and root."""

import json
import sys

import pytest
from control import calls, on, settings
from program import require_root, wait_until
from sysfs import amd_card, place
from users import PROGRAMS, USERS, Machine

GPUGAUGE = (PROGRAMS / "gpugauge", "--sysroot", "sysroot")
ONLY_THE_GUARDIAN = f'ALL=(root) NOPASSWD: {PROGRAMS}/gpugauge-guardian ""'

# Talks to the guardian as a user who does not go through gpugauge could.
CLIENT = """
import json, socket, subprocess, sys
name = sys.argv[1] or subprocess.check_output(["sudo", "/mnt/build/gpugauge-guardian"]).decode()
line = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
line.connect("\\0" + name.strip())
sysroot = "".join(sys.argv[3:])
begin = {"do": "begin", "sysroot": sysroot, "job": "00000000-0000-4000-8000-000000000000"}
requests = json.loads(sys.argv[2])
own = requests.pop(0) if requests and requests[0]["do"] == "begin" else {"version": 1}
for request in [{**begin, **own}, *requests]:
    try:
        line.send(json.dumps(request).encode())
        print(line.recv(65536).decode() or "closed")
    except OSError:
        print("closed")
"""


@pytest.fixture
def machine(request, gpugauge, sim):
    gpugauge.env["ASAN_OPTIONS"] += ":detect_leaks=0"
    machine = Machine(gpugauge.folder, gpugauge.env, getattr(request, "param", ONLY_THE_GUARDIAN))
    yield machine
    machine.close()


def test_user_controls_through_the_guardian_alone(gpugauge, sim, machine):
    script = "id -u; echo $TZ; gpugauge-sim truth | grep cap_w; ls -ld /run/gpugauge"
    out = machine(
        "first", *GPUGAUGE, "run", *on(sim), "--power-cap", 200, "sh", "-c", script
    ).stdout
    assert out.split()[:4] == [str(USERS["first"]), "UTC", '"cap_w":', "200,"]
    assert "drwxr-xr-x 2 root root" in out and settings(sim)["cap_w"] == 400
    assert not (gpugauge.folder / "state").exists()


@pytest.mark.parametrize("machine", ["ALL=(root) NOPASSWD: ALL"], indirect=True)
def test_sudo_gpugauge_leaves_root_to_the_guardian(gpugauge, sim, machine):
    flags = ["--power-caps", 200, "-n", 1, "--min-time", 0]
    machine("first", "sudo", *GPUGAUGE, "sweep", *on(sim), *flags, "touch", "made")
    owners = {(gpugauge.folder / name).stat().st_uid for name in ("made", "gpugauge.db")}
    assert owners == {USERS["first"]} and calls(sim) == {"cap": 2}


@pytest.mark.parametrize("machine", ["ALL=(root) NOPASSWD: /bin/true"], indirect=True)
def test_without_permission_the_sudoers_line_is_given(sim, machine):
    err = machine("first", *GPUGAUGE, "run", *on(sim), "--power-cap", 200, "true", status=1).stderr
    assert f"first {ONLY_THE_GUARDIAN}" in err and calls(sim) == {}
    machine("first", *GPUGAUGE, "sweep", "-p", "x=0", "-n", 1, "--min-time", 0, "sleep", "{x}")


def test_two_users_at_once_and_a_kill(sim, machine):
    run = (*GPUGAUGE, "run", *on(sim), "--power-cap")
    with machine.start("first", *run, 200, "cat", stdin=-1) as first:
        wait_until(lambda: settings(sim)["cap_w"] == 200)
        assert "user first" in machine("second", *run, 300, "true", status=1).stderr
        machine("second", *GPUGAUGE, "restore")
        assert settings(sim)["cap_w"] == 200
        first.kill()
    machine("second", *run, 300, "true")
    assert settings(sim)["cap_w"] == 400


def test_user_cannot_raise_an_administrators_cap(sim, machine):
    sim.set("cap=300")
    err = machine("first", *GPUGAUGE, "run", *on(sim), "--power-cap", 350, "true", status=1).stderr
    assert "only root may raise" in err and calls(sim) == {}


def test_machines_file_wins_over_a_users_option(sim, machine):
    sim.set("lock=210,1305")
    private = 'cp -a /etc /run/etc; echo "$0" > /run/etc/gpugauge.conf; mount --bind /run/etc /etc'
    machine("root", "sh", "-c", private, "restore-clock = 210,1305")
    run = "run", *on(sim), "--clock", 900, "--restore-clock", "none", "true"
    assert "is not used" in machine("first", PROGRAMS / "gpugauge", *run).stderr
    # With a tree of their own, the user hides the file from gpugauge, but not from the guardian.
    machine("first", *GPUGAUGE, *run)
    assert calls(sim) == {"lock": 4} and settings(sim)["lock_mhz"] == [210, 1305]


def test_user_cannot_lift_a_prohibition(sim, machine):
    sim.set("compute-mode=prohibited")
    run = (*GPUGAUGE, "run", *on(sim), "--compute-mode", "default", "true")
    assert "only root" in machine("first", *run, status=1).stderr and calls(sim) == {}


def test_users_sysroot_is_never_written(gpugauge, machine):
    cap = amd_card(gpugauge.sysroot) / place("power1_cap")
    run = (*GPUGAUGE, "run", "--gpus", "0000:03:00.0", "--power-cap", 100, "true")
    assert "only root itself" in machine("first", *run, status=1).stderr
    assert cap.read_text() == "150000000\n"


def test_guardian_opens_the_root_only_meter(gpugauge, sim, machine):
    zone = "/sys/class/powercap/intel-rapl:0"
    machine(
        "root",
        "sh",
        "-ec",
        f"mount -t tmpfs none /sys/class; mkdir -p {zone}; cd {zone}; "
        "echo package-0 > name; echo 5 > energy_uj; chmod 400 energy_uj",
    )
    out = machine(
        "first", GPUGAUGE[0], "run", "--json", *on(sim), "--power-cap", 200, "true"
    ).stdout
    assert json.loads(out)["host_covers"] == "CPU"


def test_guardian_refuses_what_gpugauge_would_not_ask(sim, machine):
    gpu = sim.uuid(0)
    take = {"do": "take", "vendor": "NVIDIA", "gpu": gpu}
    requests = [
        {"do": "set", "gpu": gpu, "knob": "power_cap_w", "value": 200},
        {**take, "gpu": "../../mnt/work/x"},
        {**take, "gpu": gpu.upper()},
        {**take, "vendor": "other"},
        {"do": "meter", "zone": "../../../mnt/work"},
        take,
        {"do": "set", "gpu": gpu, "knob": "power_cap_w", "value": 1e30},
        {"do": "set", "gpu": gpu, "knob": "compute_mode", "value": 2},
        {"do": "set", "gpu": gpu, "knob": "fan", "value": 0},
        {"do": "set", "gpu": gpu, "knob": "clock_mhz", "value": 900},
        {"do": "set", "gpu": gpu, "knob": "clock_mhz", "value": 900, "put_back": [-1, "x", 3]},
    ]
    out = machine("first", sys.executable, "-c", CLIENT, "", json.dumps(requests)).stdout
    refused = ["error" in json.loads(line) for line in out.splitlines()[1:]]
    assert refused == [request is not take for request in requests] and calls(sim) == {}


def test_guardian_writes_no_entry_that_it_could_not_restore_from(sim, machine):
    def last_reply(requests, sysroot=""):
        out = machine("first", sys.executable, "-c", CLIENT, "", json.dumps(requests), sysroot)
        return json.loads(out.stdout.splitlines()[-1])

    take = {"do": "take", "vendor": "NVIDIA", "gpu": sim.uuid(0)}
    renamed = [take, {**take, "do": "release"}, {**take, "vendor": "AMD"}]
    assert "another vendor" in last_reply(renamed)["error"]
    assert "limit of 16 KiB" in last_reply([take], sysroot="\x01" * 4000)["error"]


@pytest.mark.parametrize("version", [{}, {"version": 2}])
def test_guardian_refuses_another_protocol(sim, machine, version):
    requests = [{"do": "begin", **version}, {"do": "take", "vendor": "NVIDIA", "gpu": sim.uuid(0)}]
    out = machine("first", sys.executable, "-c", CLIENT, "", json.dumps(requests)).stdout
    begun, taken = out.splitlines()
    assert "different versions" in begun and (taken == "closed" or "error" in taken)


def test_unknown_request_releases_nothing(sim, machine):
    take = {"do": "take", "vendor": "NVIDIA", "gpu": sim.uuid(0)}
    cap = {**take, "do": "set", "knob": "power_cap_w", "value": 200}
    requests = [take, cap, {**take, "do": "pause"}, {**cap, "value": 250}]
    out = machine("first", sys.executable, "-c", CLIENT, "", json.dumps(requests)).stdout
    errors = [json.loads(line).get("error") for line in out.splitlines()[1:]]
    assert errors == [None, None, "the request is not understood", None]


def test_guardian_serves_only_the_user_who_started_it(machine):
    name = machine("first", "sudo", PROGRAMS / "gpugauge-guardian").stdout
    assert machine("second", sys.executable, "-c", CLIENT, name, "[]").stdout == "closed\n"
    assert machine("first", sys.executable, "-c", CLIENT, name, "[]").stdout == '{"version":1}\n'


@pytest.mark.parametrize("planted", ["state", "json", "new", "lock"])
def test_planted_link_is_not_followed(gpugauge, sim, planted):
    require_root()
    state, target = gpugauge.folder / "state", gpugauge.folder / "target"
    if planted == "state":
        target.mkdir()
        state.symlink_to(target)
    else:
        state.mkdir()
        target.write_text("precious")
        (state / f"{sim.uuid(0)}.{planted}").symlink_to(target)
    gpugauge("run", *on(sim), "--power-cap", 200, "true", status=0 if planted == "new" else 1)
    assert not list(target.iterdir()) if planted == "state" else target.read_text() == "precious"
    assert settings(sim)["cap_w"] == 400


def test_folder_that_others_can_write_to_is_refused(gpugauge, sim):
    require_root()
    (gpugauge.folder / "state").mkdir()
    (gpugauge.folder / "state").chmod(0o777)
    assert "only root" in gpugauge("run", *on(sim), "--power-cap", 200, "true", status=1).stderr
