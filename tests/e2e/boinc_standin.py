"""A stand-in for the BOINC client's RPC, for broken replies and for versions that Debian lacks.

By default it listens on a port that the kernel picks.
"""

import hashlib
import os
import re
import socketserver
import threading

from boinc import GW, PASSWORD, PROJECT, URL, xml
from program import write_tree


def wrapped(body):
    return f"<boinc_gui_rpc_reply>\n{body}</boinc_gui_rpc_reply>\n\3".encode()


class Standin(socketserver.ThreadingTCPServer):
    """`faults` maps an operation to a function of the socket and the right reply, which answers in
    its place. Unless `obeys`, read_cc_config has no effect on the share."""

    daemon_threads = True

    def __init__(self, gpugauge, version=(7, 20, 5), tasks=4, obeys=True, port=0):
        super().__init__(("127.0.0.1", port), Handler)
        self.version, self.tasks, self.obeys = version, tasks, obeys
        self.gpu_usage, self.running, self.faults, self.asked = 1.0, 1, {}, []
        self.folder = gpugauge.folder / "boinc"
        self.config = self.folder / "projects" / PROJECT / "app_config.xml"
        self.config.parent.mkdir(parents=True)
        write_tree(self.folder, {"gui_rpc_auth.cfg": PASSWORD})
        self.flags = ["--data-dir", self.folder, "--port", self.server_address[1]]
        gpugauge.env["XDG_STATE_HOME"] = str(gpugauge.folder / "user-state")
        gpugauge.env["HOME"] = str(gpugauge.folder / "home")
        threading.Thread(target=self.serve_forever, args=(0.02,)).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def result(self, i):
        active = xml("active_task", active_task_state=1, pid=os.getpid(), fraction_done=0.5)
        return xml(
            "result",
            active if i < self.running else "",
            name=f"task_{i}_1",
            wu_name=f"task_{i}",
            version_num=100,
            plan_class="GW",
            project_url=URL,
            state=2,
        )

    def get_results(self):
        return xml("results", *map(self.result, range(self.tasks)))

    def get_state(self):
        coproc = xml("coproc", type="NVIDIA", count=f"{self.gpu_usage:f}")
        digits = zip(("major_version", "minor_version", "release"), self.version)
        return xml(
            "client_state",
            xml("project", master_url=URL, project_name="Test"),
            xml("app", name=GW),
            xml("app_version", coproc, app_name=GW, version_num=100, plan_class="GW", avg_ncpus=1),
            *(xml("workunit", name=f"task_{i}", app_name=GW) for i in range(self.tasks)),
            **{f"core_client_{name}": digit for name, digit in digits},
        )

    def get_cc_status(self):
        return xml("cc_status", task_suspend_reason=0, gpu_suspend_reason=0)

    def get_app_config(self):
        if self.config.exists():
            return self.config.read_text()
        return "<error>app_config.xml not found</error>\n"

    def read_cc_config(self):
        found = re.search(r"<gpu_usage>(.*?)<", self.get_app_config())
        if found and self.obeys:
            self.gpu_usage = float(found[1])
            if not ((8, 2, 0) <= self.version <= (8, 2, 2) or self.version >= (8, 2, 9)):
                self.running = int(1 / self.gpu_usage)
        return "<success/>\n" + (self.get_results() if self.version >= (7, 22, 0) else "")

    def answer(self, operation, request):
        if operation == "auth1":
            return "<nonce>1.5</nonce>\n"
        if operation == "auth2":
            right = hashlib.md5(f"1.5{PASSWORD}".encode()).hexdigest() in request
            return "<authorized/>\n" if right else "<unauthorized/>\n"
        return getattr(self, operation, lambda: "<error>unrecognized op<error/>\n")()


class Handler(socketserver.BaseRequestHandler):
    def handle(self):
        server, request = self.server, ""
        try:
            while block := self.request.recv(65536):
                request += block.decode()
                if not request.endswith("\3"):
                    continue
                operation = re.findall(r"<(\w+)", request)[1]
                server.asked.append(operation)
                reply, request = wrapped(server.answer(operation, request)), ""
                send = server.faults.get(operation, lambda peer, data: peer.sendall(data))
                send(self.request, reply)
        except OSError:
            pass  # the other end gave up, or a fault closed the socket
