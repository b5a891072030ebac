"""Draws the `Ratio` columns of a page's tables: `chart.py docs/performance.md docs/performance.svg`."""

import sys
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt

#: The label, marker and colour of each `Ratio` column.
SERIES = [("1 thread", "o", "#0b5cad"), ("2 threads", "x", "#d9730d")]
TICKS = [0.5, 1, 2, 4, 8]


@dataclass
class Case:
    section: str
    name: str
    ratios: list[float]


def cases(page: str) -> list[Case]:
    """Leaves out those marked with a star, which count for no mean."""
    found, section = [], ""
    columns: list[int] = []
    for line in page.splitlines():
        cells = [cell.strip() for cell in line.strip("|").split("|")]
        if line.startswith("#"):
            section = line.lstrip("# ").replace("`", "")
        if not line.startswith("|"):
            columns = []
        elif "Ratio" in cells:
            columns = [index for index, cell in enumerate(cells) if cell == "Ratio"]
        elif columns and not cells[0].startswith("-") and not cells[0].endswith("*"):
            found.append(Case(section, cells[0], [float(cells[index].rstrip("×")) for index in columns]))
    return found


def draw(axes: Any, section: str, shown: list[Case]) -> None:
    for index, (label, marker, colour) in enumerate(SERIES):
        axes.plot([case.ratios[index] for case in shown], range(len(shown)), marker, color=colour, label=label)
    axes.axvline(1, color="black", linewidth=1)
    axes.set_title(section, loc="left", fontweight="bold")
    axes.set(xscale="log", xlim=(TICKS[0], TICKS[-1]), ylim=(len(shown) - 0.5, -0.5))
    axes.set_xticks(TICKS, [f"{tick}×" for tick in TICKS])
    axes.set_yticks(range(len(shown)), [case.name for case in shown])
    axes.minorticks_off()
    axes.grid(color="#e4e4e4")


def main() -> None:
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    page, out = map(Path, sys.argv[1:])
    sections = {name: list(group) for name, group in groupby(cases(page.read_text()), lambda case: case.section)}
    heights = [len(shown) for shown in sections.values()]
    plt.rcParams.update({"font.size": 8, "svg.fonttype": "none", "svg.hashsalt": "gearsmith"})
    figure, panels = plt.subplots(
        len(sections), figsize=(8, 2 + 0.17 * sum(heights)), height_ratios=heights, layout="constrained"
    )
    for axes, (section, shown) in zip(panels, sections.items(), strict=True):
        draw(axes, section, shown)
    panels[0].legend(loc="center right")
    figure.suptitle("The fastest peer's time ÷ Gearsmith's. To the right of the line, Gearsmith is faster")
    figure.savefig(out, metadata={"Date": None})


if __name__ == "__main__":
    main()
