"""Seeing the statements that `connect` executes through psycopg 3.

psycopg has no hook for statements, and its connection is out of reach until `connect` returns it.
So its cursor classes are wrapped, for as long as some `connect` is running.
"""

import functools
import inspect
import os
import sys
import threading
from collections.abc import Iterator, Mapping, Sequence, Set, ValuesView
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

_statements: ContextVar[list[str] | None] = ContextVar("millpond_statements", default=None)


class _Tap:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.users = 0
        self.swaps: list[tuple[type, str, object, object]] = []

    def join(self, cursors: list[type]) -> None:
        with self.lock:
            self.users += 1
            if self.users == 1:
                self.swaps = [
                    (cursor, name, vars(cursor)[name], _tapped(getattr(cursor, name)))
                    for cursor in cursors
                    for name in ("execute", "executemany")
                ]
                for cursor, name, _, wrapper in self.swaps:
                    setattr(cursor, name, wrapper)

    def leave(self) -> None:
        with self.lock:
            self.users -= 1
            if self.users == 0:
                for cursor, name, original, wrapper in self.swaps:
                    # If another library has wrapped it meanwhile, ours stays under theirs.
                    if vars(cursor)[name] is wrapper:
                        setattr(cursor, name, original)


_taps: dict[int, _Tap] = {}
"""By process, since a forked child may inherit a lock that is held."""


@contextmanager
def psycopg_statements() -> Iterator[list[str] | None]:
    """Collects the texts and parameters of this thread or task, if psycopg has been imported."""
    psycopg = sys.modules.get("psycopg")
    cursors: list[Any] = [getattr(psycopg, name, None) for name in ("Cursor", "AsyncCursor")]
    if None in cursors:  # another thread may be halfway through importing it
        yield None
        return
    tap = _taps.setdefault(os.getpid(), _Tap())
    statements: list[str] = []
    token = _statements.set(statements)
    tap.join(cursors)
    try:
        yield statements
    finally:
        tap.leave()
        _statements.reset(token)


def _tapped(execute: Any) -> Any:
    @functools.wraps(execute)
    def tapped(cursor: Any, /, *args: Any, **kwargs: Any) -> Any:
        if (statements := _statements.get()) is not None:
            args = tuple(map(_reusable, args))
            kwargs = {name: _reusable(value) for name, value in kwargs.items()}
            statements.extend(_texts((args, kwargs), cursor))
        return execute(cursor, *args, **kwargs)

    @functools.wraps(execute)
    async def tapped_async(*args: Any, **kwargs: Any) -> Any:
        return await tapped(*args, **kwargs)

    # Libraries that wrap it in turn ask which kind it is.
    return tapped_async if inspect.iscoroutinefunction(execute) else tapped


def _reusable(argument: Any) -> Any:
    """An iterator of parameters can be read only once."""
    return list(argument) if isinstance(argument, Iterator) else argument


def _texts(value: Any, cursor: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, bytes):
        yield value.decode(errors="replace")
    elif isinstance(value, Mapping):
        yield from _texts(list(value.values()), cursor)
    elif isinstance(value, Sequence | Set | ValuesView):
        for item in value:
            yield from _texts(item, cursor)
    elif hasattr(value, "as_string"):
        yield value.as_string(cursor)
    elif hasattr(value, "interpolations"):  # a template string
        parts = (getattr(part, "value", part) for part in value)
        yield "".join(text for part in parts for text in _texts(part, cursor))
