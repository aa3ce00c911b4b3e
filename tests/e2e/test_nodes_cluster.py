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


def test_controller_down(gpugauge):
    path = gpugauge.folder / "nodeinfo.csv"
    with Cluster(gpugauge, "MessageTimeout=2\n", slurmd=False) as cluster:
        gpugauge("nodes", "-o", path)
        before = path.read_text()
        assert "GPU: H100" in before
        cluster.stop("ctld")
        assert "Unable to contact" in gpugauge("nodes", "-o", path, status=1).stderr
        assert path.read_text() == before
