"""Seeing the statements that `connect` runs, so that no wipe undoes them unnoticed.

No driver has a hook for that, and the connection is out of reach until `connect` returns it. So the
drivers' methods are wrapped, for as long as some `connect` is running.
"""

import functools
import inspect
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeAlias

Statement: TypeAlias = tuple[Any, Any]
"""Its text, and the values of `$1`, `$2` and so on."""
Patch: TypeAlias = tuple[Any, str, Callable[[Any], Any]]
"""A class or module, the name of its function, and what wraps that."""
Births: TypeAlias = dict[int, tuple[Any, list[Statement]]]
"""Each connection that is made during a watch, on any thread, with its statements, by its id."""

_lock = threading.RLock()
_watches: dict[object, Births] = {}
_wrapped: dict[tuple[Any, str], tuple[Any, Any]] = {}


@contextmanager
def watching(patches: list[Patch]) -> Iterator[None]:
    key = object()
    try:
        with _lock:
            _watches[key] = {}
            for owner, name, wrap in patches:
                if (owner, name) not in _wrapped:
                    wrapper = functools.wraps(getattr(owner, name))(wrap(getattr(owner, name)))
                    _wrapped[owner, name] = vars(owner)[name], wrapper
                    setattr(owner, name, wrapper)
        yield
    finally:
        with _lock:
            _watches.pop(key, None)
            for (owner, name), (original, wrapper) in [] if _watches else list(_wrapped.items()):
                # If another library has wrapped it meanwhile, ours stays under theirs.
                if vars(owner)[name] is wrapper:
                    setattr(owner, name, original)
                    del _wrapped[owner, name]


def statements_of(connection: Any) -> list[Statement] | None:
    found = (births.get(id(connection)) for births in list(_watches.values()))
    return next((entry[1] for entry in found if entry), None)


def noting_birth(initialize: Any) -> Any:
    def wrapper(connection: Any, /, *args: Any, **kwargs: Any) -> None:
        entry: tuple[Any, list[Statement]] = connection, []
        for births in list(_watches.values()):
            births[id(connection)] = entry
        initialize(connection, *args, **kwargs)

    return wrapper


def noting(describe: Callable[..., Statement]) -> Callable[[Any], Any]:
    """Wraps a method of a connection or a cursor. `describe` gets each call that succeeds."""

    def wrap(method: Any) -> Any:
        def note(sender: Any, *arguments: Any) -> None:
            if (statements := statements_of(getattr(sender, "connection", sender))) is not None:
                # The rows may have been an iterator, so only the text counts.
                is_many = method.__name__ in ("executemany", "fetchmany")
                statements.append(describe(sender, *arguments[: 1 if is_many else None]))

        def wrapper(sender: Any, /, *args: Any, **kwargs: Any) -> Any:
            result = method(sender, *args, **kwargs)
            note(sender, *args, *kwargs.values())
            return result

        async def async_wrapper(sender: Any, /, *args: Any, **kwargs: Any) -> Any:
            result = await method(sender, *args, **kwargs)
            note(sender, *args, *kwargs.values())
            return result

        return async_wrapper if inspect.iscoroutinefunction(method) else wrapper

    return wrap


def _forget_parents_watches() -> None:
    global _lock
    _lock = threading.RLock()
    _watches.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_parents_watches)
