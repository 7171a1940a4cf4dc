"""Draws docs/step-time.svg from the first table in docs/performance.md."""

from __future__ import annotations

from itertools import dropwhile, takewhile
from pathlib import Path

import matplotlib.pyplot as plt

DOCS = Path(__file__).parents[1] / "docs"
COLOURS = {"ours": "#1b6ca8", "vLLM, xgrammar": "#8d99a6", "vLLM, guidance": "#c9d1d9"}


def main() -> None:
    lines = (DOCS / "performance.md").read_text(encoding="utf-8").splitlines()
    table = takewhile(str.strip, dropwhile(lambda line: not line.startswith("| Traffic"), lines))
    header, _, *rows = ([cell.strip() for cell in line.strip("|").split("|")] for line in table)
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "step-time"})
    figure, axes = plt.subplots(figsize=(7.5, 3.6), layout="constrained")
    for offset, (name, colour) in enumerate(COLOURS.items()):
        times = [float(row[header.index(name)].split()[0]) for row in rows]
        places = [index + (offset - 1) * 0.27 for index in range(len(rows))]
        axes.bar_label(
            axes.barh(places, times, 0.25, color=colour, label=name), fmt="%.2f", padding=3, fontsize=8
        )
    axes.set_yticks(range(len(rows)), [f"{row[0]}, {row[2]} drafts" for row in rows])
    axes.invert_yaxis()
    axes.set_xlabel("Mean step time for 64 requests, in ms (lower is better)")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, loc="upper right")
    figure.savefig(DOCS / "step-time.svg", metadata={"Date": None})


if __name__ == "__main__":
    main()
