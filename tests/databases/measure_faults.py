"""Prints Python's rows of the fault table. Each contender has a process and a server of its own."""

import logging
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import faults
from contenders import OURS, PEERS

RUN = Path(__file__).parents[1] / "servers" / "run.py"
ENTRIES = [(kind, mode) for kind in OURS + PEERS for mode in kind.modes]


def play(entry, *names):
    kind, mode = ENTRIES[int(entry)]
    logging.disable()
    for name in names:
        result = getattr(faults, name)(partial(kind, validating=mode == "validating"))
        print(name.replace("_", "-"), kind.language, kind.name, mode, result, sep="\t", flush=True)
    os._exit(0)  # some peers leave threads that never end


def play_apart(group, entry):
    names = [fault.__name__ for fault in group]
    command = [sys.executable, RUN, sys.executable, __file__, str(entry), *names]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(done.stderr)
    return done.stdout


def main():
    # The hangs and the slow faults are nearly all waiting, so they can share the machine.
    for group, at_once in ((faults.QUICK, 2), (faults.HANGS + faults.SLOW, len(ENTRIES))):
        with ThreadPoolExecutor(at_once) as threads:
            print(*threads.map(partial(play_apart, group), range(len(ENTRIES))), sep="", end="")


if __name__ == "__main__":
    play(*sys.argv[1:]) if sys.argv[1:] else main()
