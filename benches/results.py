"""Reads the rows that the benchmarks write, and sets millpond against its fastest peer."""

from collections import defaultdict
from collections.abc import Sequence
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


def read(folder: Path, parts: Sequence[str] = ORDER) -> list[Case]:
    pools: defaultdict[tuple[str, str], dict[str, float]] = defaultdict(dict)
    for part in parts:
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
    rows = [["Interface", "Case", "millpond", "Fastest peer", "Speed-up"]]
    for case in cases:
        peer = "".join(f"{pool} {duration(nanos)}" for nanos, pool in case.peers[:1])
        ratio = case.speed_up
        speed_up = f"{ratio:.{2 if ratio >= 0.01 else 3}f}x" if ratio else ""
        rows.append([case.interface, case.name, duration(case.nanos), peer, speed_up])
    return markdown(rows)


def requests_table(cases: list[Case]) -> str:
    """One row for each request, from its cases whose names end in "far" and "near"."""
    requests: defaultdict[tuple[str, str, str], dict[str, str]] = defaultdict(dict)
    for case in cases:
        name, _, distance = case.name.rpartition(", ")
        figure = f"{case.speed_up:.2f}x ({duration(case.nanos)})"
        requests[case.interface, name, case.peers[0][1]][distance] = figure
    rows = [[*key, it.get("far", ""), it["near"]] for key, it in requests.items()]
    return markdown([["Interface", "Request", "Peer", "Far", "Near"], *rows])


def markdown(rows: list[list[str]]) -> str:
    """Padded so that it also reads well in a terminal."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, row, widths))} |" for row in rows)


if __name__ == "__main__":
    import sys

    folder = Path(sys.argv[1])
    if folder.name != "wide":
        print(requests_table(read(folder, ["requests"])), end="\n\n")
    print(table(read(folder)))
