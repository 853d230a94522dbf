"""What the threaded and asyncio drivers share: the hooks, and what their results mean.

The native core queues the engine's jobs and chores, then calls `attend`. It also calls `new_bell`,
`vet` and `clean` on a borrower's behalf.
"""

from __future__ import annotations

import logging
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Coroutine, Mapping
from inspect import isawaitable, iscoroutinefunction
from typing import Any, ClassVar, Literal

from ._errors import AwaitableHookError
from ._native import Core, Job, bad_hook
from ._records import Event, event_from

logger = logging.getLogger("millpond")

Hook = Callable[..., Any]
Failure = BaseException | Literal[True] | None


def roll_back(resource: Any) -> object:
    return resource.rollback()


def refuse_awaitable(name: str, result: object = None) -> AwaitableHookError:
    if isinstance(result, Coroutine):
        result.close()
    advice = "it must answer at once" if name == "is_broken" else "use AsyncPool or millpond.aio"
    return AwaitableHookError(f"{name} gives an awaitable, which cannot be awaited here; {advice}")


class Driver(ABC):
    is_async: ClassVar[bool]

    def __init__(self, settings: Mapping[str, Any]) -> None:
        options = dict(settings)
        self.hooks: dict[str, Hook] = {}
        for name in ("create", "destroy", "validate", "reset", "is_broken", "abort", "on_event"):
            hook = options.pop(name, roll_back if name == "reset" else None)
            if hook is None and name != "create":
                continue
            if not callable(hook):
                raise bad_hook(name, hook)
            if iscoroutinefunction(hook) and (name == "is_broken" or not self.is_async):
                raise refuse_awaitable(name)
            self.hooks[name] = hook
        self.core = Core(
            self,
            options,
            validate="validate" in self.hooks,
            is_broken="is_broken" in self.hooks,
            abort="abort" in self.hooks,
            is_async=self.is_async,
        )

    @abstractmethod
    def attend(self) -> None:
        """Sees to the core's jobs and chores."""

    @abstractmethod
    def attend_later(self) -> None:
        """Has `attend` called from elsewhere, taking no lock and running no user code here."""

    def recover(self) -> None:
        """Makes good whatever an `attend` that was interrupted has left half done."""
        self.attend_later()

    def call(self, job: Job) -> object:
        if job.hook == "create":
            return self.hooks["create"]()
        hook = self.hooks.get(job.hook)
        return None if hook is None else hook(job.resource)

    def conclude(self, job: Job, result: Any) -> None:
        """Reports a hook that returned `result`."""
        if job.hook == "create":
            job.created(result, self._has_reset(result))
        elif (job.hook == "reset" and result is False) or (
            job.hook == "validate" and result is not None and not result
        ):
            job.failed(None)
        else:
            job.passed()

    def _has_reset(self, resource: object) -> bool:
        if self.hooks.get("reset") is not roll_back:
            return "reset" in self.hooks
        try:
            return callable(getattr(resource, "rollback", None))
        except Exception:
            # The resource exists, and must reach the pool to be destroyed.
            return False

    def vet(self, resource: object) -> Failure:
        """`True` if `is_broken` says so, or what it raised."""
        try:
            answer = self.hooks["is_broken"](resource)
            if answer is False or answer is None:
                return None
            if not isawaitable(answer):
                return True if answer else None
        except Exception as error:
            return error
        raise refuse_awaitable("is_broken", answer)

    def clean(
        self, resource: object, resets: bool
    ) -> tuple[bool, Failure] | Awaitable[object] | None:
        """Checks and resets a returning resource.

        Gives `None` if it is sound, an awaitable if its reset has only begun, and otherwise whether
        it was the reset that failed, and how.
        """
        try:
            failure = self.vet(resource) if "is_broken" in self.hooks else None
        except AwaitableHookError as error:
            return False, error
        if failure is not None:
            return False, failure
        try:
            result = self.hooks["reset"](resource) if resets else None
        except Exception as error:
            return True, error
        if result is None or result is True or not isawaitable(result):
            return (True, None) if result is False else None
        return result if self.is_async else (True, refuse_awaitable("reset", result))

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
