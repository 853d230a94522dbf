"""Usage: fault_table.py ROWS.tsv...   Prints every language's fault rows as one Markdown table."""

import sys
from collections import defaultdict
from pathlib import Path

FAULTS = {
    "restart": "Server restarted while 5 are idle",
    "outage": "8 s outage under load",
    "refused": "Refused for 1 s, 20 callers",
    "connect-hangs": "Connect hangs, 300 ms timeout",
    "validation-hangs": "Validation hangs, 300 ms timeout",
    "second-release": "Late second release",
    "fork": "Fork, 200 queries in two children",
    "forgotten-release": "Forgotten release",
}
MODES = ("defaults", "validating")


def table(lines):
    results = {fault: defaultdict(dict) for fault in FAULTS}
    for line in lines:
        fault, language, pool, mode, result = line.split("\t")
        if fault not in FAULTS or mode not in MODES:
            raise ValueError(f"unknown fault or mode in {line!r}")
        results[fault][language, pool][mode] = result
    rows = [["Fault", "Language", "Pool", "At its defaults", "With its validation on"]]
    for fault, title in FAULTS.items():
        pools = sorted(results[fault], key=lambda key: (key[0], "millpond" not in key[1], key[1]))
        for index, key in enumerate(pools):
            cells = (results[fault][key].get(mode, "") for mode in MODES)
            rows.append(["" if index else title, *key, *cells])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, row, widths))} |" for row in rows)


if __name__ == "__main__":
    print(table(line for path in sys.argv[1:] for line in Path(path).read_text().splitlines()))
