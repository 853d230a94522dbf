"""Evidence of what `connect` set up, for the things that a server cannot list.

PostgreSQL has no way to list custom settings such as `app.tenant`, and `RESET ALL` wipes them. To
keep those that `connect` made, we need candidates for their names; the server then says which are
set. Too many candidates do no harm.
"""

import functools
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from types import CodeType, FunctionType, MethodType
from typing import Any

_DOTTED_NAME = re.compile(r"(?<![\w$])[^\W\d][\w$]*(?:\.[^\W\d][\w$]*)+")
_BARE_NAME = re.compile(r"[a-z_]+\.[a-z_]+\d*")
_NAME_AS_PARAMETER = re.compile(r"set_config\s*\(\s*[%$:]", re.IGNORECASE)
_SQL = re.compile(
    r"\s*(begin|call|create|declare|do|listen|prepare|select|set)[\s;]", re.IGNORECASE
)
_DEEPEST_SEARCH = 5

_statements: ContextVar[list[str] | None] = ContextVar("millpond_statements", default=None)


def dotted_names(text: str) -> set[str]:
    """Whatever in `text` could name a custom setting."""
    return set(_DOTTED_NAME.findall(text.replace('"', "")))


class Clues:
    """The SQL that one call of `connect` ran, or may have run."""

    def __init__(self, *code: object) -> None:
        self.code = code
        self.statements: list[str] = []
        self.watched = False

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Collects what this thread or task executes through psycopg 3."""
        self.watched = _tap_psycopg()
        token = _statements.set(self.statements)
        try:
            yield
        finally:
            _statements.reset(token)

    def executed(self) -> str | None:
        """For psycopg 3: its statements and their parameters, or None if it surely ran none."""
        if not self.watched:  # `connect` itself was the first to import psycopg
            return self.written()
        return "\n".join(self.statements).lower() or None

    def written(self) -> str:
        """For drivers that cannot be watched: the SQL in and around the code of `connect`.

        Other strings are left out, since candidates go to the server and one may be a secret.
        """
        strings = list(_strings(self.code, _DEEPEST_SEARCH, set()))
        statements = "\n".join(filter(_SQL.match, strings))
        names = (
            filter(_BARE_NAME.fullmatch, strings) if _NAME_AS_PARAMETER.search(statements) else ()
        )
        return "\n".join([statements, *names]).lower()


def _strings(thing: object, depth: int, seen: set[int]) -> Iterator[str]:
    if isinstance(thing, str):
        yield thing
    elif depth and id(thing) not in seen:
        seen.add(id(thing))
        for part in _parts(thing):
            yield from _strings(part, depth - 1, seen)


def _parts(thing: object) -> list[object]:
    match thing:
        case tuple() | list() | set() | frozenset():
            return list(thing)
        case dict():
            return [*thing, *thing.values()]
        case functools.partial():
            return [thing.func, *thing.args, *thing.keywords.values()]
        case MethodType():
            return [thing.__func__, *getattr(thing.__self__, "__dict__", {}).values()]
        case CodeType():
            return list(thing.co_consts)
        case FunctionType():
            code = thing.__code__
            parts = [*code.co_consts, *map(thing.__globals__.get, code.co_names)]
            for cell in thing.__closure__ or ():
                try:
                    parts.append(cell.cell_contents)
                except ValueError:  # not yet assigned
                    continue
            return [*parts, *(thing.__defaults__ or ())]
    return []


def _tap_psycopg() -> bool:
    psycopg = sys.modules.get("psycopg")
    # Another thread may be halfway through importing it.
    if not (hasattr(psycopg, "Cursor") and hasattr(psycopg, "AsyncCursor")):
        return False
    _tap(psycopg)
    return True


@functools.cache
def _tap(psycopg: Any) -> None:
    """psycopg has no hook for statements, and its connection is out of reach until it is made."""
    for method in ("execute", "executemany"):
        setattr(psycopg.Cursor, method, _tapped(getattr(psycopg.Cursor, method)))
        setattr(psycopg.AsyncCursor, method, _tapped_async(getattr(psycopg.AsyncCursor, method)))


def _tapped(execute: Any) -> Any:
    @functools.wraps(execute)
    def tapped(*args: Any, **kwargs: Any) -> Any:
        if (statements := _statements.get()) is not None:
            args = _note(statements, args, kwargs)
        return execute(*args, **kwargs)

    return tapped


def _tapped_async(execute: Any) -> Any:
    @functools.wraps(execute)
    async def tapped(*args: Any, **kwargs: Any) -> Any:
        if (statements := _statements.get()) is not None:
            args = _note(statements, args, kwargs)
        return await execute(*args, **kwargs)

    return tapped


def _note(statements: list[str], args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, ...]:
    """Returns `args`, with an iterator of parameters, which had to be read, as a list."""
    cursor, *rest = args
    rest = [list(arg) if isinstance(arg, Iterator) else arg for arg in rest]
    statements.extend(_texts((rest, kwargs), cursor))
    return cursor, *rest


def _texts(value: Any, cursor: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, bytes):
        yield value.decode(errors="replace")
    elif isinstance(value, Mapping):
        yield from _texts(list(value.values()), cursor)
    elif isinstance(value, Sequence):
        for item in value:
            yield from _texts(item, cursor)
    elif hasattr(value, "as_string"):
        yield value.as_string(cursor)
    elif hasattr(value, "interpolations"):  # a template string
        parts = (getattr(part, "value", part) for part in value)
        yield "".join(text for part in parts for text in _texts(part, cursor))
