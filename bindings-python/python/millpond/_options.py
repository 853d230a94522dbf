"""The types of a pool's options. Their meanings, defaults and checks are the engine's."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from datetime import timedelta
from types import EllipsisType
from typing import TYPE_CHECKING, Any, Generic, TypeAlias, TypeVar

from ._generated import EngineOptions
from ._records import Event

T = TypeVar("T")

Duration: TypeAlias = float | timedelta | None
"""Seconds or a timedelta; `None` is no limit."""

Timeout: TypeAlias = Duration | EllipsisType
"""The limit of one call, where `...` stands for the default."""

KeepOn: TypeAlias = (
    type[BaseException] | tuple[type[BaseException], ...] | Callable[[BaseException, T], object]
)
"""Exception classes, or a predicate of the error and the resource."""

REQUIRED: Any = ...
"""The default of a required hook, whose absence is a `ConfigError` like any other bad option."""


class Options(EngineOptions, total=False):
    """Every option of a pool but the hooks on its resources, for code that passes them on."""

    on_event: Callable[[Event], object] | None


# A TypedDict can be generic only from Python 3.11.
if TYPE_CHECKING:
    from typing import type_check_only

    @type_check_only
    class Settings(Options, Generic[T], total=False):
        validate: Callable[[T], object] | None
        reset: Callable[[T], object] | None
        finish_reset: Callable[[T, float | None], object] | None
        lend: Callable[[T], T] | None
        revoke: Callable[[T], object] | None
        is_broken: Callable[[T], object] | None
        keep_on: KeepOn[T] | None
        close_in_child: Callable[[T], Iterable[int]] | None
        abort: Callable[[T], object] | None
