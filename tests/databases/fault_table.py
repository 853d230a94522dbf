"""Usage: fault_table.py [--summary] ROWS.tsv...   Prints the fault rows as one Markdown table.

The summary is the manual's: each fault on one line, for the best-known pools at their defaults.
"""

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
    "overload": "Twice the load that it can serve, 1 s for each request",
    "connection-limit": "The server allows 2 connections, and 4 callers run 12 slow queries",
    "wrong-password": "Wrong password: one request, then 5 s of quiet",
    "forgetful-nat": "A NAT forgets the idle connections, 2 s timeout",
    "demoted-primary": "The primary turns read-only, and new connections reach its successor",
}
MODES = ("defaults", "validating")
SUMMARY = {
    ("Python", "millpond"): "millpond, Python",
    ("Node", "millpond"): "millpond, Node",
    ("Python", "psycopg_pool"): "psycopg_pool",
    ("Python", "SQLAlchemy"): "SQLAlchemy",
    ("asyncio", "asyncpg"): "asyncpg",
    ("Node", "pg"): "pg.Pool",
}


def read(lines):
    results = {fault: defaultdict(dict) for fault in FAULTS}
    for line in lines:
        fault, language, pool, mode, result = line.split("\t")
        if fault not in FAULTS or mode not in MODES:
            raise ValueError(f"unknown fault or mode in {line!r}")
        results[fault][language, pool][mode] = result
    return results


def summary(lines):
    rows = [["Fault", *SUMMARY.values()], ["---"] * (1 + len(SUMMARY))]
    for fault, results in read(lines).items():
        rows.append([FAULTS[fault], *(results[it].get("defaults", "") for it in SUMMARY)])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def table(lines):
    results = read(lines)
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
    form, paths = (summary, sys.argv[2:]) if sys.argv[1] == "--summary" else (table, sys.argv[1:])
    print(form(line for path in paths for line in Path(path).read_text().splitlines()))
