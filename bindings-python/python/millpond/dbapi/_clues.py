"""Evidence of what `connect` set up, for the things that a server cannot list.

PostgreSQL has no way to list custom settings such as `app.tenant`, and `RESET ALL` wipes them. To
keep those that `connect` made, we need candidates for their names; the server then says which are
set. Too many candidates do no harm.
"""

import functools
import inspect
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from types import CodeType, FunctionType, MethodType, ModuleType

from ._tap import psycopg_statements

_DOTTED_NAME = re.compile(r"(?<![\w$])[^\W\d][\w$]*(?:\.[^\W\d][\w$]*)+")
_BARE_NAME = re.compile(r"[a-z_]+\.[a-z_]+\d*")
_NAME_AS_PARAMETER = re.compile(r"set_config\s*\(\s*[%$:]", re.IGNORECASE)
_SQL = re.compile(
    r"\s*(begin|call|create|declare|do|listen|prepare|select|set)[\s;]", re.IGNORECASE
)
_DEEPEST_SEARCH = 6
_MOST_PARTS = 1_000


def dotted_names(text: str) -> set[str]:
    """Whatever in `text` could name a custom setting."""
    return set(_DOTTED_NAME.findall(text.replace('"', "")))


class Clues:
    """The SQL that one call of `connect` ran, or may have run."""

    def __init__(self, *code: object) -> None:
        self.code = code
        self.statements: list[str] | None = None

    @contextmanager
    def watching(self) -> Iterator[None]:
        """`connect` must run inside this."""
        with psycopg_statements() as self.statements:
            yield

    def executed(self) -> str | None:
        """For psycopg 3: its statements and their parameters, or None if it surely ran none."""
        if self.statements is None:  # `connect` itself was the first to import psycopg
            return self.written()
        return "\n".join(self.statements).lower() or None

    def written(self) -> str:
        """For drivers that cannot be watched: the SQL in and around the code of `connect`.

        Other strings are left out, since candidates go to the server and one may be a secret.
        """
        strings = list(_strings(self.code))
        statements = "\n".join(filter(_SQL.match, strings))
        names = (
            filter(_BARE_NAME.fullmatch, strings) if _NAME_AS_PARAMETER.search(statements) else ()
        )
        return "\n".join([statements, *names]).lower()


def _strings(code: object) -> Iterator[str]:
    """Breadth first, so that what is also reached by a longer way is searched in full."""
    things = [code]
    seen: dict[int, object] = {}
    for _ in range(_DEEPEST_SEARCH):
        fresh = {id(thing): thing for thing in things if id(thing) not in seen}
        seen.update(fresh)
        things = [part for thing in fresh.values() for part in _parts(thing)]
        yield from (thing for thing in things if isinstance(thing, str))


def _parts(thing: object) -> list[object]:
    match thing:
        case tuple() | list() | set() | frozenset() | dict() if len(thing) > _MOST_PARTS:
            return []  # a cache or a table, which would slow every connect
        case tuple() | list() | set() | frozenset():
            return list(thing)
        case dict():
            return [*thing, *thing.values()]
        case functools.partial():
            return [thing.func, *thing.args, *thing.keywords.values()]
        case CodeType():
            return list(thing.co_consts)
        case MethodType(__func__=FunctionType() as function, __self__=owner):
            state = getattr(owner, "__dict__", {}).values()
            return [*_parts_of_function(function), *_attributes(owner, function.__code__), *state]
        case FunctionType():
            return _parts_of_function(thing)
    call = inspect.getattr_static(type(thing), "__call__", None) if callable(thing) else None
    return _parts(MethodType(call, thing)) if isinstance(call, FunctionType) else []


def _parts_of_function(function: FunctionType) -> list[object]:
    code = function.__code__
    parts: list[object] = [it for it in code.co_consts if it is not function.__doc__]
    parts += map(function.__globals__.get, code.co_names)
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # not yet assigned
            parts.append(cell.cell_contents)
    for module in [part for part in parts if isinstance(part, ModuleType)]:
        parts += _attributes(module, code)
    return [*parts, *(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()]


def _attributes(owner: object, code: CodeType) -> Iterator[object]:
    """Those that `code` names. No property is run."""
    for name in code.co_names:
        found = inspect.getattr_static(owner, name, None)
        if isinstance(found, FunctionType) and not isinstance(owner, ModuleType):
            found = MethodType(found, owner)
        yield found
