"""A real BOINC client with made-up GPUs and tasks, in a network namespace of its own.

    with Boinc(gpugauge, gw_tasks(8, memory_mib=900), vendor="amd") as boinc:
        gpugauge("govern", *boinc.flags, "--status")
        boinc.await_running(1)
"""

import os
import re
import shutil
import signal
import subprocess
import threading
import time
from collections import namedtuple
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import sysfs
from program import BUILD, unpacked, wait_until, write_tree
from simulator import Simulator
from users import PROGRAMS, USERS, WORK, Machine

URL = "http://127.0.0.1:1/"
PROJECT = "127.0.0.1_1"
PASSWORD = "a-secret-of-the-tests"
GW, GAMMA, CPU = "einstein_O3AS", "hsgamma_FGRPB1G", "hsgamma_FGRP5"
PLATFORM = "x86_64-pc-linux-gnu"
COPROCS = {"nvidia": "NVIDIA", "amd": "ATI", "intel": "intel_gpu"}

Running = namedtuple("Running", "pid name device memory_mib owner")


@dataclass
class App:
    """One version of an app. The client wants no "cuda", "opencl" or "ati" in a plan class."""

    name: str
    plan_class: str = "GW"
    gpu_usage: float = 1  # 0 for a CPU version
    cpu_usage: float = 0.1
    vendor: str = ""  # by default, the host's


APPS = App(GW), App(GAMMA, "FGRP"), App(CPU, "", 0, 1)


@dataclass
class Task:
    name: str
    app: str = GW
    seconds: float = 3600
    memory_mib: int = 0
    hang_at: float = 1  # the fraction at which it hangs, until it is restarted
    exit_status: int = 0
    in_child: bool = False  # a child process owns the memory, as under BOINC's wrapper
    plan_class: str = ""  # by default, that of the app's first version
    work: float = 3e12


def gw_tasks(count, df=10, first=0, **options):
    """Gravitational-wave tasks with a delta frequency of `df` hundredths."""
    name = f"h1_0178.00_O3aM1In1__O3AS1_{178 + df / 100:.2f}Hz"
    return [Task(f"{name}_{first + i}_1", **options) for i in range(count)]


def xml(tag, *children, **values):
    lines = [f"<{key}>{value}</{key}>\n" for key, value in values.items()]
    return f"<{tag}>\n{''.join([*lines, *children])}</{tag}>\n"


def find_client():
    return unpacked("boinc-client", "boinc")


class Boinc:
    """While it is open, the `gpugauge` fixture runs in the client's network namespace.

    The client is the user "first" of `self.machine`, and `self.as_user` runs gpugauge as "second".
    With vendor="nvidia" the GPUs are `self.sim`; with "amd", `self.cards` in the sysroot.
    `other_mib` is memory that a desktop takes on each card, and may be changed for AMD.
    """

    def __init__(
        self,
        gpugauge,
        tasks,
        vendor="nvidia",
        gpus=1,
        memory_mib=8192,
        other_mib=0,
        apps=APPS,
        app_config=None,
        options=(),
    ):
        self.binary, self.program, self.options = find_client(), gpugauge, options
        self.vendor, self.gpus, self.apps, self.other_mib = vendor, gpus, apps, other_mib
        self.folder, self.notes = gpugauge.folder / "boinc", gpugauge.folder / "notes"
        self.project = self.folder / "projects" / PROJECT
        self.config = self.project / "app_config.xml"
        self.flags = ["--data-dir", self.folder]
        self.client, self.sim, self.cards = None, None, []
        gpugauge.env["XDG_STATE_HOME"] = str(gpugauge.folder / "user-state")
        gpugauge.env["HOME"] = str(gpugauge.folder / "home")
        self.make_gpus(memory_mib)
        self.machine = Machine(gpugauge.folder, gpugauge.env)
        gpugauge.wrapper = ["nsenter", "-t", self.machine.holder.pid, "--net"]
        self.closing = threading.Event()
        self.driver = threading.Thread(target=self.drive_cards)
        self.driver.start()
        try:
            self.machine("root", "sh", "-c", "PATH=/usr/sbin:$PATH; ip link set lo up")
            self.write_files(tasks, app_config)
            self.start()
        except BaseException:
            self.close()
            raise

    def make_gpus(self, memory_mib):
        if self.vendor == "nvidia":
            desktop = [f"process=4999999:{self.other_mib}:graphics"] if self.other_mib else []
            self.sim = Simulator(self.program).init(
                f"gpus={self.gpus}", f"memory-total={memory_mib}", "memory-reserved=0", *desktop
            )
            return
        for gpu in range(self.gpus):
            sizes = {"mem_info_vram_total": memory_mib << 20, "mem_info_vram_used": 0}
            self.cards.append(sysfs.amd_card(self.program.sysroot, gpu, self.slot(gpu), **sizes))

    @staticmethod
    def slot(gpu):
        return f"0000:{3 + gpu:02x}:00.0"

    def drive_cards(self):
        """Does what amdgpu would: shows the tasks' memory in sysfs and in fdinfo."""
        shown, root = set(), self.program.sysroot
        while self.cards and not self.closing.wait(0.05):
            tasks = {task for task in self.running() if task.memory_mib}
            for task in shown - tasks:
                shutil.rmtree(root / f"proc/{task.owner}")
            for task in tasks - shown:
                text = sysfs.drm_client(
                    task.owner, task.memory_mib << 10, self.slot(task.device), "compute"
                )
                sysfs.process(root, task.owner, "boinc-app", fd5=text)
            shown = tasks
            for gpu, card in enumerate(self.cards):
                mib = self.other_mib + sum(task.memory_mib for task in tasks if task.device == gpu)
                write_tree(card, {"mem_info_vram_used": f"{mib << 20:<20}"})

    def write_files(self, tasks, app_config):
        devices = " ".join(map(str, range(self.gpus)))
        coproc = "".join(
            xml("coproc", type=COPROCS[name], count=self.gpus, device_nums=devices, peak_flops=1e12)
            for name in sorted({app.vendor or self.vendor for app in self.apps})
        )
        files = {
            "cc_config.xml": xml(
                "cc_config", xml("options", coproc, dont_contact_ref_site=1, ncpus=16)
            ),
            f"account_{PROJECT}.xml": xml(
                "account", master_url=URL, authenticator="none", project_name="Test"
            ),
            "global_prefs_override.xml": xml(
                "global_preferences",
                run_if_user_active=1,
                run_gpu_if_user_active=1,
                run_on_batteries=1,
                suspend_cpu_usage=0,
                disk_min_free_gb=0.01,
                disk_max_used_pct=100,
            ),
            "gui_rpc_auth.cfg": PASSWORD,
            "client_state.xml": self.client_state(tasks),
            f"projects/{PROJECT}/app_info.xml": self.app_info(),
        }
        write_tree(self.folder, files)
        shutil.copy(BUILD / "tests/shim/boinc-app", self.project)
        # The cache may be in a home folder that the client's user cannot enter.
        for name in "boinc", "boinccmd":
            shutil.copy(self.binary.with_name(name), self.program.folder / f"{name}-program")
        if app_config is not None:
            self.config.write_bytes(
                app_config if isinstance(app_config, bytes) else app_config.encode()
            )
        self.notes.mkdir()
        for path in self.notes, self.folder, *self.folder.rglob("*"):
            os.chown(path, USERS["first"], USERS["first"])

    def app_info(self):
        parts = [xml("app", name=name) for name in dict.fromkeys(app.name for app in self.apps)]
        parts.append(xml("file_info", "<executable/>\n", name="boinc-app"))
        for app in self.apps:
            parts.append(
                xml(
                    "app_version",
                    xml("coproc", type=COPROCS[app.vendor or self.vendor], count=app.gpu_usage)
                    if app.gpu_usage
                    else "",
                    xml("file_ref", "<main_program/>\n", file_name="boinc-app"),
                    app_name=app.name,
                    version_num=100,
                    platform=PLATFORM,
                    plan_class=app.plan_class,
                    api_version="7.20.5",
                    avg_ncpus=app.cpu_usage,
                    flops=1e9,
                )
            )
        return xml("app_info", *parts)

    def task_xml(self, task, received):
        words = [WORK / "notes", task.seconds, task.memory_mib, task.hang_at, task.exit_status]
        words += ["child" if task.in_child else "self"]
        words += [PROGRAMS / "sim/gpugauge-sim"] if self.sim else []
        usual = next(app.plan_class for app in self.apps if app.name == task.app)
        return xml(
            "workunit",
            name=f"{task.name}-unit",
            app_name=task.app,
            version_num=100,
            rsc_fpops_est=task.work,
            rsc_fpops_bound=1e18,
            rsc_memory_bound=1e7,
            rsc_disk_bound=1e8,
            command_line=" ".join(map(str, words)),
        ) + xml(
            "result",
            name=task.name,
            wu_name=f"{task.name}-unit",
            platform=PLATFORM,
            version_num=100,
            plan_class=task.plan_class or usual,
            state=2,
            report_deadline=received + 1000 * 86400,
            received_time=received,
        )

    def client_state(self, tasks):
        start = time.time() - len(tasks)
        return xml(
            "client_state",
            xml("project", "<dont_request_more_work/>\n", master_url=URL, project_name="Test"),
            *(self.task_xml(task, start + i) for i, task in enumerate(tasks)),
            f"<platform_name>{PLATFORM}</platform_name>\n<user_run_request>1</user_run_request>\n"
            "<user_gpu_request>1</user_gpu_request>\n"
            "<user_network_request>3</user_network_request>\n",
        )

    def start(self):
        """Starts the client, and waits until it answers."""
        flags = "--no_info_fetch", "--skip_cpu_benchmarks", "--allow_multiple_clients"
        # Newer clients run any docker that is on PATH.
        argv = "env", "PATH=/nowhere", WORK / "boinc-program", "--dir", WORK / "boinc", *flags
        with open(self.program.folder / "boinc.log", "a") as log:
            streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            self.client = self.machine.start("first", *argv, *self.options, **streams)
        wait_until(lambda: self.client.poll() is not None or self.answers(), 60)
        assert self.client.poll() is None, self.log()

    def stop(self, kill=False):
        client, self.client = self.client, None
        if client:
            client.kill() if kill else client.terminate()
            client.wait()
            wait_until(self.end_orphans if kill else lambda: not self.running())

    def end_orphans(self):
        """A task that was just starting has not seen its client go. True once none is left."""
        found = False
        for task in self.running():
            with suppress(OSError):
                # Its id may since have gone to a process of another test.
                if self.notes.samefile(f"/proc/{task.pid}/root{WORK}/notes"):
                    os.kill(task.pid, signal.SIGKILL)
                    found = True
        return not found

    def log(self):
        return (self.program.folder / "boinc.log").read_text(errors="replace")

    def answers(self):
        if "--gui_rpc_unix_domain" in self.options:
            return (self.folder / "boinc_socket").exists()
        return "current mode" in self.command("--get_cc_status")

    def command(self, *args):
        """Runs boinccmd, and gives what it prints."""
        argv = "env", "-C", WORK / "boinc", WORK / "boinccmd-program", "--passwd", PASSWORD
        with self.machine.start("first", *argv, *args) as process:
            return process.communicate(timeout=60)[0]

    def reread(self):
        self.command("--read_cc_config")

    def shares(self, app=GW):
        """What the client has in force: {plan class: (GPU share or None, CPU share)}."""
        script = (
            "exec 3<>/dev/tcp/127.0.0.1/31416; printf '%s\\n\\3' \"$0\" >&3; "
            "read -r -d $'\\3' reply <&3; printf %s \"$reply\""
        )
        request = xml("boinc_gui_rpc_request", "<get_state/>\n")
        state = self.machine("root", "bash", "-c", script, request).stdout
        found = {}
        for text in re.findall(r"<app_version>(.*?)</app_version>", state, re.S):
            values = dict(re.findall(r"<(\w+)>([^<]*)</", text))
            if values["app_name"] == app:
                gpu = float(values["count"]) if "count" in values else None
                found[values.get("plan_class", "")] = gpu, float(values["avg_ncpus"])
        return found

    def suspended(self):
        """The names of the tasks that are suspended on request."""
        tasks = re.split(r"\d+\) -+\n", self.command("--get_tasks"))
        return [task.split()[1] for task in tasks if "suspended via GUI: yes" in task]

    def running(self):
        """The tasks that really have a process. A CPU task's device is -1."""
        tasks = []
        for note in self.notes.glob("[0-9]*"):
            try:
                name, *numbers = note.read_text().split()
                if Path(f"/proc/{note.name}/cmdline").read_bytes():
                    tasks.append(Running(int(note.name), name, *map(int, numbers)))
            except (OSError, ValueError):
                pass  # it is just starting or ending
        return tasks

    def starts(self):
        """The names of the tasks, in the order in which they were started or restarted."""
        path = self.notes / "starts"
        return [line.split()[0] for line in path.read_text().splitlines()] if path.exists() else []

    def await_running(self, count, timeout_s=30):
        """Waits until exactly so many GPU tasks run."""
        wait_until(lambda: sum(task.device >= 0 for task in self.running()) == count, timeout_s)

    def await_progress(self):
        """Waits until every running task has told the client of some progress."""
        moved = re.compile(r"fraction done: 0\.0*[1-9]")
        wait_until(lambda: len(moved.findall(self.command("--get_tasks"))) >= len(self.running()))

    def hang(self, name, hung=True):
        path = self.notes / f"hang-{name}"
        path.touch() if hung else path.unlink()

    @staticmethod
    def user_argv(command, *args):
        state = f"XDG_STATE_HOME={WORK}/second-state"
        flags = ["--data-dir", WORK / "boinc"] if command == "govern" else []
        program = PROGRAMS / "gpugauge", "--sysroot", WORK / "sysroot"
        return "second", "env", state, *program, command, *flags, *args

    def as_user(self, *args, status=0):
        """Runs gpugauge as an ordinary user who is not the client's."""
        return self.machine(*self.user_argv(*args), status=status)

    def start_as_user(self, *args, **options):
        return self.machine.start(*self.user_argv(*args), **options)

    def close(self):
        self.stop(kill=True)
        self.closing.set()
        self.driver.join()
        self.machine.close()
        self.program.wrapper = []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()
