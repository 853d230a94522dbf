"""Making sure that a pool never takes one connection for two."""

import sys
import weakref
from contextlib import suppress
from typing import Any

from millpond import ConfigError

SAME_CONNECTION = "connect returned the same connection twice; it must make a new one on each call"


class Claims:
    """The connections that one pool has been given. It keeps none of them alive."""

    def __init__(self) -> None:
        self.by_id: dict[int, object] = {}
        #: For those with no lifeline, by id: how many references each had when it was new.
        self.references: dict[int, int] = {}

    def add(self, connection: Any) -> None:
        """Raises if it was given before. The caller must then not touch it: it may be lent."""
        key, claim = id(connection), object()
        if self.by_id.setdefault(key, claim) is not claim:
            raise ConfigError(SAME_CONNECTION)
        # Once it is collected, its id may pass to another.
        if (lifeline := _lifeline(connection)) is not None:
            weakref.finalize(lifeline, self.by_id.pop, key).atexit = False
            return
        # Nothing will say when. But a repeat has the pool's reference too, and a new one has not.
        count = sys.getrefcount(connection)
        is_repeat = count > self.references.setdefault(key, count)
        del self.by_id[key]
        if is_repeat:
            raise ConfigError(SAME_CONNECTION)

    def remove(self, connection: Any) -> None:
        """The pool is done with it."""
        self.references.pop(id(connection), None)


def _lifeline(connection: Any) -> object:
    """Something that takes a weak reference and lives no longer than `connection`, or None."""
    with suppress(TypeError):
        return weakref.ref(connection)()

    def held_by_sqlite() -> None:
        pass

    if type(connection).__module__ == "sqlite3":
        with suppress(connection.ProgrammingError):  # its steward will say what is wrong
            connection.create_function("millpond_lifeline", 0, held_by_sqlite)
            return held_by_sqlite
    return None
