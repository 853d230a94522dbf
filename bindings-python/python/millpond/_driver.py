"""What the threaded and asyncio drivers share: the hooks, and what their results mean.

The native core queues the engine's jobs and chores, then calls `attend`, or for jobs alone
`start_jobs`. It runs `is_broken`, `reset` and the like itself, and calls `new_bell` and `interpret`
on a borrower's behalf.
"""

from __future__ import annotations

import logging
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Coroutine, Mapping
from inspect import isawaitable, iscoroutinefunction
from operator import methodcaller
from typing import Any, ClassVar

from ._errors import AwaitableHookError, ConfigError
from ._native import PENDING, Core, Job, Unfinished, bad_hook
from ._records import Event, event_from

logger = logging.getLogger("millpond")

Hook = Callable[..., Any]

roll_back = methodcaller("rollback")

INSTANT_HOOKS = ("is_broken", "lend", "revoke")
HOOKS = (
    "create",
    "destroy",
    "validate",
    "reset",
    "finish_reset",
    "abort",
    "on_event",
    *INSTANT_HOOKS,
)


def refuse_awaitable(name: str, result: object = None) -> AwaitableHookError:
    if isinstance(result, Coroutine):
        result.close()
    advice = "it must answer at once" if name in INSTANT_HOOKS else "use AsyncPool or millpond.aio"
    return AwaitableHookError(f"{name} gives an awaitable, which cannot be awaited here; {advice}")


class Driver(ABC):
    is_async: ClassVar[bool]

    def __init__(self, settings: Mapping[str, Any]) -> None:
        options = dict(settings)
        self.hooks: dict[str, Hook] = {}
        for name in HOOKS:
            hook = options.pop(name, roll_back if name == "reset" else None)
            if hook is None and name != "create":
                continue
            if not callable(hook):
                raise bad_hook(name, hook)
            if iscoroutinefunction(hook) and (name in INSTANT_HOOKS or not self.is_async):
                raise refuse_awaitable(name)
            self.hooks[name] = hook
        if "revoke" in self.hooks and "lend" not in self.hooks:
            raise ConfigError("revoke ends what lend began, so it needs a lend hook")
        self.core = Core(self, options, self.hooks, is_async=self.is_async)

    @abstractmethod
    def attend(self) -> None:
        """Sees to the core's jobs and chores."""

    @abstractmethod
    def start_jobs(self) -> None:
        """Sees to the core's jobs."""

    @abstractmethod
    def attend_later(self) -> None:
        """Has `attend` called from elsewhere, taking no lock and running no user code here."""

    def recover(self) -> None:
        """Makes good whatever an `attend` that was interrupted has left half done."""
        self.attend_later()

    def call(self, job: Job) -> object:
        hook = self.hooks.get(name := job.hook)
        if hook is None:
            return None
        if name == "finish_reset":
            return hook(job.resource, job.timeout)
        return hook() if name == "create" else hook(job.resource)

    def conclude(self, job: Job, result: Any) -> None:
        """Reports a hook that returned `result`."""
        name = job.hook
        if name == "create":
            job.created(result, self._has_reset(result))
        elif name == "validate" and result is not None and not result:
            job.failed(None)
        else:
            job.returned(result if name in ("reset", "finish_reset") else None)

    def _has_reset(self, resource: object) -> bool:
        if self.hooks.get("reset") is not roll_back:
            return "reset" in self.hooks
        try:
            return callable(getattr(resource, "rollback", None))
        except Exception:
            # The resource exists, and must reach the pool to be destroyed.
            return False

    def interpret(self, name: str, answer: object) -> bool | Unfinished | Awaitable[object]:
        """What a hook that a borrower ran means by an answer that the core does not know."""
        if not isawaitable(answer):
            return name != "is_broken" or bool(answer)
        if name == "is_broken" or not self.is_async:
            raise refuse_awaitable(name, answer)
        if name == "reset":
            return answer
        # Only a task of the pool's may await `finish_reset`, and that calls it again.
        if isinstance(answer, Coroutine):
            answer.close()
        return PENDING

    def tell(self, rows: list[Any]) -> None:
        listener = self.hooks.get("on_event", self.log)
        for row in rows:
            try:
                result = listener(event_from(row))
                if result is not None and isawaitable(result):
                    self.finish_telling(result)
            except Exception:
                self.log_listener_failure()

    def finish_telling(self, pending: Awaitable[object]) -> None:
        raise refuse_awaitable("on_event", pending)

    def log(self, event: Event) -> None:
        logger.log(logging.WARNING if event.is_warning else logging.DEBUG, "%s", event.message)

    def log_listener_failure(self) -> None:
        logger.exception("pool %r: on_event failed", self.core.name)
