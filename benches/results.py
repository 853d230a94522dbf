"""Reads the rows that the benchmarks write, and sets millpond against its fastest peer."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

ORDER = ["rust", "c", "python", "node", "databases"]


@dataclass(frozen=True)
class Case:
    interface: str
    name: str
    nanos: float
    peers: list[tuple[float, str]]
    """Fastest first."""

    @property
    def speed_up(self) -> float | None:
        return self.peers[0][0] / self.nanos if self.peers and self.nanos else None


def read(folder: Path) -> list[Case]:
    pools: defaultdict[tuple[str, str], dict[str, float]] = defaultdict(dict)
    for part in ORDER:
        for row in (folder / f"{part}.tsv").read_text().splitlines():
            interface, case, pool, nanos = row.split("\t")
            pools[interface, case][pool] = float(nanos)
    return [
        Case(*key, times.pop("millpond"), sorted((nanos, pool) for pool, nanos in times.items()))
        for key, times in pools.items()
    ]


def duration(nanos: float) -> str:
    for unit, size in [("ms", 1e6), ("µs", 1e3)]:
        if nanos >= 10 * size:
            return f"{nanos / size:,.1f} {unit}"
    return f"{nanos:,.{1 if nanos < 100 else 0}f} ns"


def table(cases: list[Case]) -> str:
    """Markdown, padded so that it also reads well in a terminal."""
    rows = [["Interface", "Case", "millpond", "Fastest peer", "Speed-up"]]
    for case in cases:
        peer = "".join(f"{pool} {duration(nanos)}" for nanos, pool in case.peers[:1])
        ratio = case.speed_up
        speed_up = f"{ratio:.{2 if ratio >= 0.01 else 3}f}x" if ratio else ""
        rows.append([case.interface, case.name, duration(case.nanos), peer, speed_up])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, row, widths))} |" for row in rows)


if __name__ == "__main__":
    import sys

    print(table(read(Path(sys.argv[1]))))
