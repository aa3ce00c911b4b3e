"""`nodes` against a real controller."""

from cluster import Cluster
from program import wait_until

LONG_NAME = "a-host-name-of-more-than-twenty-letters"
HERE = "NodeHostname=localhost NodeAddr=127.0.0.1"
CONF = f"""
SlurmdTimeout=0
NodeName={LONG_NAME} {HERE} Port=17003 Sockets=2 CoresPerSocket=8 ThreadsPerCore=2 RealMemory=64000
NodeName=loose {HERE} Port=17004 CPUs=4
NodeName=planned {HERE} Port=17005 CPUs=8 Gres=gpu:l40s:8 State=FUTURE
PartitionName=secret Nodes={LONG_NAME} Hidden=YES
"""


def test_live_inventory(gpugauge):
    with Cluster(gpugauge, CONF) as cluster:
        cluster("sbatch", "-w", "n1", "--gpus=3", "--wrap", "exec sleep 60")
        cluster("scontrol", "update", "NodeName=n2", "State=DRAIN", "Reason=Low RealMemory=1")
        cluster("scontrol", "update", "NodeName=n2", "Comment=x\nNodeName=ghost Gres=gpu:9")
        wait_until(lambda: cluster("squeue", "-h", "-o", "%t").stdout == "R\n")
        result = gpugauge.json("nodes")
        nodes = {node["name"]: node for node in result["nodes"]}
        assert set(nodes) == {LONG_NAME, "loose", "planned", "n1", "n2"}
        assert (nodes[LONG_NAME]["cores"], nodes[LONG_NAME]["cpus"]) == (16, 32)
        use = [(gpu["count"], gpu["used"], gpu["free"]) for gpu in result["total"]["gpus"]]
        assert use == [(8, 3, 1), (8, 0, 0)]
        saved = cluster("scontrol", "-a", "-d", "--future", "show", "nodes").stdout
        assert gpugauge.json("nodes", "-", input=saved) == result
        cluster("scancel", "--partition=gpu")
        wait_until(lambda: cluster("squeue", "-h").stdout == "")


def test_a_job_starts_on_what_is_free_and_on_no_more(gpugauge):
    conf = f"""
SelectTypeParameters=CR_CPU_Memory
NodeName=m[1-3] {HERE} Port=[17011-17013] CPUs=8 RealMemory=4000 MemSpecLimit=500 Gres=gpu:h100:4
PartitionName=mem Nodes=m[1-3]
"""

    def free():
        return {
            node["name"]: (node["free_cpus"], node["free_memory_mib"], node["gpus"][0]["free"])
            for node in gpugauge.json("nodes", "--free", "-p", "mem")["nodes"]
        }

    with Cluster(gpugauge, conf, nodes=("m1", "m2", "m3")) as cluster:

        def starts(node, cpus, mib, gpus):
            request = f"-p mem -w {node} -c {cpus} --mem {mib} --gres=gpu:{gpus}".split()
            done = cluster("salloc", "--immediate=1", "--no-shell", *request, status=None)
            return done.returncode == 0

        assert starts("m1", 8, 100, 1) and starts("m2", 1, 3500, 1) and starts("m3", 3, 1000, 1)
        assert free() == {"m3": (5, 2500, 3)}
        cluster("scontrol", "update", "PartitionName=mem", "State=DOWN")
        assert free() == {} and not starts("m3", 1, 1, 1)
        cluster("scontrol", "update", "PartitionName=mem", "State=UP")
        assert not starts("m1", 1, 1, 1) and not starts("m2", 1, 1, 1)
        for one_more in (6, 2500, 3), (5, 2501, 3), (5, 2500, 4):
            assert not starts("m3", *one_more)
        assert starts("m3", 5, 2500, 3) and free() == {}


def test_controller_down(gpugauge):
    path = gpugauge.folder / "nodeinfo.csv"
    with Cluster(gpugauge, "MessageTimeout=2\n", slurmd=False) as cluster:
        gpugauge("nodes", "-o", path)
        before = path.read_text()
        assert "GPU: H100" in before
        cluster.stop("ctld")
        assert "Unable to contact" in gpugauge("nodes", "-o", path, status=1).stderr
        assert path.read_text() == before
