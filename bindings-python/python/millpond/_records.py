"""What a pool reports. Times are in seconds. The native module gives the fields in this order."""

from __future__ import annotations

from typing import Any, Literal, NamedTuple

from ._generated import EventKind
from ._generated import Stats as Stats


class Holder(NamedTuple):
    """A loan: how long ago it began, and the `file:line` that borrowed."""

    held_for: float
    site: str | None


class ResourceInfo(NamedTuple):
    """One row of a snapshot. `last_use` is the time since it was last lent or returned."""

    id: int
    state: Literal["creating", "idle", "in_use", "validating", "resetting", "destroying", "stuck"]
    age: float
    last_use: float | None
    uses: int
    holder: Holder | None


class CloseReport(NamedTuple):
    """What was still lent, or in a hook, when `close` returned. Each is destroyed as that ends."""

    outstanding: int = 0
    resources: tuple[ResourceInfo, ...] = ()


class Event(NamedTuple):
    """What `on_event` is told.

    `reason` goes with "destroy", `hook` with "hook_failure", `duration` with "create" and `holder`
    with "leak". `error` is the hook's own exception. `is_warning` marks what is logged by default.
    """

    kind: EventKind
    pool: str
    message: str
    reason: str | None = None
    hook: str | None = None
    error: BaseException | None = None
    duration: float | None = None
    holder: Holder | None = None
    is_warning: bool = False

    def __str__(self) -> str:
        return self.message


def resources_from(rows: list[Any]) -> list[ResourceInfo]:
    return [ResourceInfo._make((*row, holder and Holder(*holder))) for *row, holder in rows]


def report_from(row: Any) -> CloseReport:
    outstanding, rows = row
    return CloseReport(outstanding, tuple(resources_from(rows)))


def event_from(row: Any) -> Event:
    *fields, holder, is_warning = row
    return Event._make((*fields, holder and Holder(*holder), is_warning))
