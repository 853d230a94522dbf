"""Those who have asked to hear of a pool's loans and events."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from inspect import iscoroutinefunction
from typing import Any

from ._errors import ConfigError
from ._native import Core
from ._records import Event
from ._swap_lock import swap_lock

METHODS = ("on_acquire", "on_release", "on_event")


class Observer:
    """A base for what `observe` takes. Any object with some of these methods will do as well."""

    __module__ = "millpond"

    def on_acquire(self, waited: float, /) -> object:
        """A loan has begun, this many seconds after it was asked for."""

    def on_release(self, held: float, /) -> object:
        """A loan has ended after this many seconds."""

    def on_event(self, event: Event, /) -> object:
        """As the `on_event` option."""


class Observers:
    """They stay through a fork, and when an async pool starts again or a singleton is replaced."""

    def __init__(self) -> None:
        self._observers: dict[object, object] = {}
        self._cores: list[weakref.ref[Core]] = []

    def add(self, observer: object) -> Callable[[], None]:
        """Gives a function that removes it."""
        found = [it for name in METHODS if (it := getattr(observer, name, None)) is not None]
        if not (found and all(map(callable, found))):
            raise ConfigError(
                f"an observer needs one of the methods {', '.join(METHODS)}; got {observer!r}"
            )
        for name in ("on_acquire", "on_release"):
            if iscoroutinefunction(getattr(observer, name, None)):
                raise ConfigError(f"an observer's {name} cannot be async; it must answer at once")

        def remove() -> None:
            self._observers.pop(key, None)
            self._switch_timing()

        key = object()
        self._observers[key] = observer
        self._switch_timing()
        return remove

    def follow(self, core: Core) -> None:
        """Has `core` time its loans whenever there is an observer."""
        self._cores = [*(it for it in self._cores if it()), weakref.ref(core)]
        self._switch_timing()

    def methods(self, name: str) -> list[Callable[[Any], object]]:
        found = [getattr(observer, name, None) for observer in self._observers.copy().values()]
        return [method for method in found if method is not None]

    def _switch_timing(self) -> None:
        with swap_lock():
            for reference in self._cores:
                if core := reference():
                    core.set_observed(bool(self._observers))
