"""`nodes` on listings from real sites. The expected values are model-labelled."""

import csv
import functools


def table(path):
    with open(path, newline="") as file:
        return list(csv.DictReader(file, delimiter="\t"))


def stated_sizes(gpus):
    """The labels give only what the text says, so a size from the table of models is left out."""
    sizes = [gpu["memory_gb"] for gpu in gpus if gpu["memory_from"] not in (None, "table")]
    return ",".join(map(str, sizes)) or ("?" if gpus else "-")


def describe(node):
    gpus = node["gpus"]
    models = [(gpu["model"] or "?") + f":{gpu['count']}" * (len(gpus) > 1) for gpu in gpus]
    return {
        "logical_cpus": str(node["cpus"] or "?"),
        "physical_cores": str(node["cores"] or "?"),
        "memory_mib": str(node["memory_mib"] or "?"),
        "gpu_models": ",".join(models) or "-",
        "gpu_count": str(sum(gpu["count"] for gpu in gpus)),
        "gpu_memory_gb": stated_sizes(gpus),
    }


def test_listings(gpugauge, corpus):
    @functools.cache
    def read(name):
        return {
            one["name"]: one for one in gpugauge.json("nodes", corpus / "slurm" / name)["nodes"]
        }

    expected = table(corpus / "slurm/expected.tsv")
    for row in expected:
        assert {**row, **describe(read(row["file"])[row["name"]])} == row
    assert sum(len(read(name)) for name in {row["file"] for row in expected}) == len(expected) > 0


def test_gres_strings(gpugauge, corpus):
    for row in table(corpus / "slurm/gres-strings.tsv"):
        record = f"NodeName=n Gres={row['gres']} State=IDLE"
        found = describe(gpugauge.json("nodes", "-", input=record)["nodes"][0])
        assert found["gpu_count"] == row["gpu_count"], row
        # A count of none, from a list of GPUs in use, leaves no GPU to have a size.
        size = "-" if row["gpu_count"] == "0" else row["gpu_memory_gb"]
        assert found["gpu_memory_gb"] == size, row
