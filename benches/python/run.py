"""Prints rows of interface, case, pool, nanoseconds per acquire and release.

`BENCH` chooses the cases, and arguments keep those whose name contains one.
"""

import task_cases
import thread_cases
from harness import MODE

if MODE != "wide":
    thread_cases.table()
    task_cases.table()
if MODE != "table":
    thread_cases.wide()
    task_cases.wide()
