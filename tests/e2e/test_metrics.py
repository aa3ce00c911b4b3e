"""The listing of the metric table."""

import csv

from program import ROOT


def test_the_documented_table_is_the_generated_one(gpugauge):
    page = (ROOT / "docs/metrics.md").read_text()
    assert "".join(page.partition("| KEY")[1:]) == gpugauge("metrics", "--markdown").stdout


def test_every_metric_has_a_source_and_is_in_status(gpugauge, sim):
    metrics = gpugauge.json("metrics")["metrics"]
    (gpu,) = gpugauge.json("status", "--all")["gpus"]
    text = gpugauge("metrics").stdout
    rows = csv.DictReader(gpugauge("metrics", "--csv").stdout.splitlines())
    assert [(row["key"], row["unit"] or None) for row in rows] == [
        (metric["key"], metric["unit"]) for metric in metrics
    ]
    for metric in metrics:
        assert metric["key"] in text and any(metric["sources"].values())
        assert (gpu[metric["key"]] is not None) == bool(metric["sources"]["nvidia"]), metric
