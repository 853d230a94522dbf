"""What the connections of one pool have in common."""

from collections.abc import Callable, Coroutine
from dataclasses import dataclass, field
from inspect import isawaitable
from typing import Any

from millpond import ConfigError
from millpond._native import Siblings


@dataclass(frozen=True)
class Settings:
    connect: Callable[[], Any]
    setup: str | Callable[[Any], object] | None
    resets_session: bool
    is_async: bool
    siblings: Siblings = field(default_factory=Siblings)

    def __post_init__(self) -> None:
        if not isinstance(self.resets_session, bool):
            raise ConfigError(f"reset_session must be True or False, not {self.resets_session!r}")
        is_text = isinstance(self.setup, str) and "\0" not in self.setup
        if not (is_text or self.setup is None or callable(self.setup)):
            raise ConfigError("setup must be SQL text with no NUL, or a function of the connection")


async def resolved(result: Any) -> Any:
    return await result if isawaitable(result) else result


def carried_out(steps: Coroutine[Any, Any, Any], is_async: bool) -> Any:
    """Work that threads and asyncio share is a coroutine, which on a thread never waits."""
    if is_async:
        return steps
    try:
        steps.send(None)
    except StopIteration as end:
        return end.value
    steps.close()
    raise ConfigError("a hook or setup is asynchronous; use millpond.dbapi.async_pool")
