"""Draws docs/step-time.svg from the first table of `benchmarks.speed`, as docs/performance.md has it."""

from __future__ import annotations

from itertools import dropwhile, takewhile
from pathlib import Path

import matplotlib.pyplot as plt
from matplotlib.axes import Axes

DOCS = Path(__file__).parents[1] / "docs"
COLOURS = {
    "ours": "#1b6ca8",
    "ours, in vLLM": "#6db1e0",
    "vLLM, xgrammar": "#8d99a6",
    "vLLM, guidance": "#c9d1d9",
}


def read_table() -> list[dict[str, str]]:
    lines = (DOCS / "performance.md").read_text(encoding="utf-8").splitlines()
    table = takewhile(str.strip, dropwhile(lambda line: not line.startswith("| Traffic"), lines))
    header, _, *rows = ([cell.strip() for cell in line.strip("|").split("|")] for line in table)
    return [dict(zip(header, row, strict=True)) for row in rows]


def draw(axes: Axes, rows: list[dict[str, str]]) -> None:
    for offset, (name, colour) in enumerate(COLOURS.items()):
        times = [float(row[name].split()[0]) for row in rows]
        places = [index + (offset - 1.5) * 0.21 for index in range(len(rows))]
        axes.bar_label(
            axes.barh(places, times, 0.19, color=colour, label=name), fmt="%.2f", padding=3, fontsize=8
        )
    axes.set_yticks(range(len(rows)), [f"{row['Traffic']}, {row['Drafts']} drafts" for row in rows])
    axes.yaxis.set_inverted(True)
    axes.margins(x=0.12)
    axes.spines[["top", "right"]].set_visible(False)


def main() -> None:
    rows = read_table()
    vocabularies = list(dict.fromkeys(row["Vocabulary"] for row in rows))
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "step-time"})
    figure, [panels] = plt.subplots(
        ncols=len(vocabularies), figsize=(9, 4.4), layout="constrained", sharey=True, squeeze=False
    )
    for axes, vocabulary in zip(panels, vocabularies, strict=True):
        draw(axes, [row for row in rows if row["Vocabulary"] == vocabulary])
        axes.set_title(vocabulary, fontsize=10)
    figure.supxlabel(f"Mean step time for {rows[0]['Batch']} requests, in ms (lower is better)", fontsize=10)
    figure.legend(*panels[0].get_legend_handles_labels(), frameon=False, loc="outside upper center", ncols=4)
    figure.savefig(DOCS / "step-time.svg", metadata={"Date": None})


if __name__ == "__main__":
    main()
