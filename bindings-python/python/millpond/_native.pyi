from asyncio import AbstractEventLoop, Future
from collections.abc import Callable, Coroutine, Generator
from types import GenericAlias, TracebackType
from typing import Any, Generic, TypeVar, final

from typing_extensions import Self, disjoint_base

from ._errors import ConfigError
from ._options import Timeout

__all__ = [
    "VERSION",
    "Acquisition",
    "AsyncLease",
    "Core",
    "Done",
    "Job",
    "Lease",
    "Lender",
    "Scope",
    "TaskLender",
    "ThreadLender",
    "Wait",
    "already_configured",
    "bad_hook",
    "unconfigured",
]

_T_co = TypeVar("_T_co", covariant=True)

VERSION: str

def bad_hook(name: str, value: object) -> ConfigError: ...
def unconfigured() -> ConfigError: ...
def already_configured() -> ConfigError: ...

@final
class Lease(Generic[_T_co]):
    """The sole right to one resource, until it is released or discarded."""

    @property
    def resource(self) -> _T_co:
        """The resource. Raises `StaleLeaseError` once the lease has ended."""

    def release(self) -> None:
        """Resets the resource and returns it. On a lease that has ended it does nothing."""

    def discard(self) -> None:
        """Has the resource destroyed. On a lease that has ended it does nothing."""

    def proxy(self) -> _T_co:
        """A stand-in whose `close()` releases, and which refuses all use afterwards."""

    def __enter__(self) -> _T_co: ...
    def __exit__(self, kind: object, error: object, traceback: object, /) -> None: ...
    @classmethod
    def __class_getitem__(cls, key: Any) -> GenericAlias: ...

@final
class AsyncLease(Generic[_T_co]):
    """The sole right to one resource of an `AsyncPool`, until it is released or discarded."""

    @property
    def resource(self) -> _T_co:
        """The resource. Raises `StaleLeaseError` once the lease has ended."""

    def release(self) -> Coroutine[Any, Any, None]:
        """Returns the resource. Awaiting it waits for the reset, which cancelling leaves to run."""

    def discard(self) -> Coroutine[Any, Any, None]:
        """Has the resource destroyed. On a lease that has ended it does nothing."""

    def proxy(self) -> _T_co:
        """A stand-in whose `await close()` releases, and which refuses all use afterwards."""

    def _end(self, discards: bool) -> Coroutine[Any, Any, None] | None: ...
    def __aenter__(self) -> Coroutine[Any, Any, _T_co]: ...
    def __aexit__(
        self, kind: object, error: object, traceback: object, /
    ) -> Coroutine[Any, Any, None]: ...
    @classmethod
    def __class_getitem__(cls, key: Any) -> GenericAlias: ...

@final
class Scope(Generic[_T_co]):
    def __enter__(self) -> _T_co: ...
    def __exit__(self, kind: object, error: object, traceback: object, /) -> None: ...
    @classmethod
    def __class_getitem__(cls, key: Any) -> GenericAlias: ...

@final
class Acquisition(Coroutine[Any, Any, AsyncLease[_T_co]], Generic[_T_co]):
    def __await__(self) -> Generator[Any, None, AsyncLease[_T_co]]: ...
    def __iter__(self) -> Self: ...
    def __next__(self) -> Any: ...
    def send(self, value: Any, /) -> Any: ...
    def throw(
        self, kind: Any, value: object = None, traceback: TracebackType | None = None, /
    ) -> Any: ...
    def close(self) -> None: ...
    def __aenter__(self) -> Coroutine[Any, Any, _T_co]: ...
    def __aexit__(
        self, kind: object, error: object, traceback: object, /
    ) -> Coroutine[Any, Any, None]: ...
    @classmethod
    def __class_getitem__(cls, key: Any) -> GenericAlias: ...

@final
class Done:
    def __await__(self) -> Generator[Any, None, Any]: ...
    def __iter__(self) -> Self: ...
    def __next__(self) -> Any: ...
    def send(self, value: Any, /) -> Any: ...
    def throw(
        self, kind: Any, value: object = None, traceback: TracebackType | None = None, /
    ) -> Any: ...
    def close(self) -> None: ...

@disjoint_base
class Lender: ...

class ThreadLender(Lender, Generic[_T_co]):
    def __new__(cls, *args: Any, **kwargs: Any) -> Self: ...
    def borrow(self, timeout: Timeout = ..., *, priority: int = 0) -> Scope[_T_co]:
        """Lends a resource for the length of a `with` block."""

    def acquire(self, timeout: Timeout = ..., *, priority: int = 0) -> Lease[_T_co]:
        """Waits for a resource. `timeout` defaults to `acquire_timeout`; `None` is no limit."""

    def try_acquire(self) -> Lease[_T_co] | None:
        """A lease if a resource is ready. Otherwise it starts getting one ready."""

    @classmethod
    def __class_getitem__(cls, key: Any) -> GenericAlias: ...

class TaskLender(Lender, Generic[_T_co]):
    def __new__(cls, *args: Any, **kwargs: Any) -> Self: ...
    def borrow(self, timeout: Timeout = ..., *, priority: int = 0) -> Acquisition[_T_co]:
        """Lends a resource for the length of an `async with` block."""

    def acquire(self, timeout: Timeout = ..., *, priority: int = 0) -> Acquisition[_T_co]:
        """Waits for a resource. `timeout` defaults to `acquire_timeout`; `None` is no limit."""

    def try_acquire(self) -> AsyncLease[_T_co] | None:
        """A lease if a resource is ready. Otherwise it starts getting one ready. Not awaited."""

    @classmethod
    def __class_getitem__(cls, key: Any) -> GenericAlias: ...

@final
class Job:
    @property
    def hook(self) -> str: ...
    @property
    def slot(self) -> int: ...
    @property
    def resource(self) -> Any: ...
    def created(self, resource: object, resets: bool) -> None: ...
    def passed(self) -> None: ...
    def failed(self, error: BaseException | None) -> None: ...

@final
class Wait:
    def future(self) -> Future[None] | None: ...
    def result(self) -> Any: ...
    def cancel(self) -> None: ...

@final
class Core:
    def __new__(
        cls,
        driver: object,
        options: dict[str, Any],
        *,
        validate: bool,
        is_broken: bool,
        abort: bool,
        is_async: bool,
    ) -> Self: ...
    @property
    def name(self) -> str: ...
    @property
    def closed(self) -> bool: ...
    @property
    def epoch(self) -> int: ...
    @property
    def has_jobs(self) -> bool: ...
    def identify_by(
        self, identify: Callable[..., object], event_loop: AbstractEventLoop | None = None
    ) -> None: ...
    def set_home(self, is_here: bool) -> None: ...
    def next_job(self) -> Job | None: ...
    def take_chores(self) -> tuple[list[Future[None]], list[int], bool, list[Any]]: ...
    def next_tick(self) -> float | None: ...
    def tick(self) -> None: ...
    def stats(self) -> tuple[Any, ...]: ...
    def snapshot(self) -> list[Any]: ...
    def resize(self, max_size: int | None, min_size: int | None) -> None: ...
    def retire_all(self) -> None: ...
    def open(self, timeout: Timeout) -> Wait | None: ...
    def close(self, timeout: Timeout, *, only_destroys: bool = False) -> Wait: ...
    def begin_close(self) -> None: ...
