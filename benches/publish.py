"""Puts the latest results into docs/performance.md, and draws its chart."""

import re
import sys
from pathlib import Path

from matplotlib import rcParams
from matplotlib.figure import Figure
from results import Case, read, requests_table, table

DOCS = Path(__file__).parent.parent / "docs"


def draw(cases: list[Case]) -> None:
    rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "millpond", "font.size": 9})
    figure = Figure(figsize=(8, 0.8 + 0.3 * len(cases)), layout="constrained")
    axes = figure.subplots()
    names = [f"{case.interface}: {case.name}" for case in cases]
    bars = axes.barh(names, [case.speed_up or 0 for case in cases], color="#2a7f9e")
    axes.bar_label(bars, [f"{case.speed_up:.1f}x {case.peers[0][1]}" for case in cases], padding=3)
    axes.axvline(1, color="#444444", linewidth=0.8)
    axes.invert_yaxis()
    axes.margins(x=0.3, y=0.02)
    axes.spines[["top", "right"]].set_visible(False)
    axes.set_xlabel("Speed-up over the fastest peer (1 is level with it)")
    figure.savefig(DOCS / "speed.svg", metadata={"Date": None, "Creator": None})


def main(results: Path) -> None:
    page = DOCS / "performance.md"
    text = page.read_text()
    tables = {mode: table(read(results / mode)) for mode in ["table", "wide"]}
    tables["requests"] = requests_table(read(results / "table", ["requests"]))
    for mode, rows in tables.items():
        block = f"(?<=<!-- {mode} -->\n).*?(?=<!-- end -->)"
        text = re.sub(block, f"{rows}\n", text, count=1, flags=re.DOTALL)
    page.write_text(text)
    draw([case for case in read(results / "table") if "PostgreSQL" not in case.name])


if __name__ == "__main__":
    main(Path(sys.argv[1]))
