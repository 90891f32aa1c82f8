"""Draws the peer comparisons of a run: ``python -m benchmarks.chart results.json chart.png``."""

import json
import sys
from pathlib import Path
from statistics import median

from matplotlib import pyplot

SCENARIOS = ("drain", "everyday", "bulk_enqueue", "single_enqueue", "pickup", "sqlite")
OURS, THEIRS = "#2563eb", "#9ca3af"


def main(results: str, picture: str) -> None:
    tables = json.loads(Path(results).read_text())["tables"]
    figure, panels = pyplot.subplots(3, 2, figsize=(11, 6), layout="constrained")
    for scenario, panel in zip(SCENARIOS, panels.flat, strict=True):
        table = next(table for table in tables if table["scenario"] == scenario)
        medians = {name: median(values) for name, values in table["samples"].items()}
        names = sorted(medians, key=medians.get, reverse=table["unit"] == "ms")
        colours = [OURS if name == "pgqueue" else THEIRS for name in names]
        bars = panel.barh(names, [medians[name] for name in names], color=colours)
        panel.bar_label(bars, fmt="{:.2f}" if table["unit"] == "ms" else "{:,.0f}", padding=3)
        panel.set_title(f"{table['title']} ({table['unit']})", loc="left", fontsize=10)
        panel.set_xticks([])
        panel.margins(x=0.15)
        panel.spines[["top", "right", "bottom"]].set_visible(False)
    figure.savefig(picture)


if __name__ == "__main__":
    main(*sys.argv[1:])
