"""Puts the latest results of `make faults` into docs/faults.md, and draws its chart."""

import re
import sys
from collections import defaultdict
from pathlib import Path

from matplotlib import rcParams
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator, PercentFormatter

DOCS = Path(__file__).parent.parent / "docs"


def draw(rows: list[str]) -> None:
    curves: dict[str, dict[float, float]] = defaultdict(dict)
    for pool, load, share in (row.split("\t") for row in rows):
        curves[pool][float(load)] = float(share)
    rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "millpond", "font.size": 9})
    figure = Figure(figsize=(6.5, 3), layout="constrained")
    axes = figure.subplots()
    for (pool, curve), marker in zip(curves.items(), "osx", strict=True):
        axes.plot(list(curve), list(curve.values()), marker=marker, label=pool)
    axes.set_xscale("log")
    axes.set_xticks(list(curves["millpond"]), [f"{it:g}x" for it in curves["millpond"]])
    axes.xaxis.set_minor_locator(NullLocator())
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.set(xlabel="Load, as a multiple of capacity", ylabel="Capacity that answers in time")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    figure.savefig(DOCS / "overload.svg", metadata={"Date": None, "Creator": None})


def main(results: Path) -> None:
    page, summary = DOCS / "faults.md", (results / "summary.md").read_text()
    block = "(?<=<!-- faults -->\n).*?(?=<!-- end -->)"
    page.write_text(re.sub(block, lambda _: summary, page.read_text(), flags=re.DOTALL))
    draw((results / "overload.tsv").read_text().splitlines())


if __name__ == "__main__":
    main(Path(sys.argv[1]))
