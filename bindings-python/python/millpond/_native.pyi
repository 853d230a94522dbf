"""The whole interface between the native module and its Python half.

The native module calls the methods of the protocols here, the hooks, the locks and futures that
drivers give it, and the functions in `_callbacks.py`. Python calls the rest.
"""

from asyncio import Future
from collections.abc import Awaitable, Callable, Coroutine, Generator, Sequence
from types import GenericAlias
from typing import Any, Generic, Protocol, TypeVar, final, type_check_only

from typing_extensions import Self, disjoint_base

from ._errors import ConfigError
from ._options import Timeout

__all__ = [
    "DEFERRED",
    "PENDING",
    "VERSION",
    "AsyncLease",
    "Core",
    "Done",
    "Gate",
    "Job",
    "Lease",
    "PendingRelease",
    "Scope",
    "Session",
    "Siblings",
    "Source",
    "TaskCall",
    "TaskSource",
    "ThreadSource",
    "Unfinished",
    "already_configured",
    "bad_hook",
    "close_in_task",
    "close_on_thread",
    "run_thread",
    "unconfigured",
]

_T_co = TypeVar("_T_co", covariant=True)
_Driver = TypeVar("_Driver", bound=ThreadCallbacks | TaskCallbacks)

# What the native module calls.

@type_check_only
class SourceCallbacks(Protocol):
    def _find_core(self) -> Core:
        """The core that a call to borrow or open is for now, with a driver attached."""

@type_check_only
class DriverCallbacks(Protocol):
    @property
    def core(self) -> Core: ...
    def interpret(self, hook: str, answer: object) -> bool | Unfinished | Awaitable[object]:
        """What a borrower's hook means by an answer other than `None`, a bool or `Unfinished`."""

    def keeps(self, error: BaseException, resource: object) -> bool:
        """What `keep_on` says."""

    def on_acquire(self, waited: float) -> None: ...
    def on_release(self, held: float) -> None: ...

@type_check_only
class ThreadCallbacks(DriverCallbacks, Protocol):
    def run(self, job: Job) -> None:
        """Runs the job's hook on this thread, and reports it."""

    def tell_events(self, rows: list[Any]) -> None: ...

@type_check_only
class TaskCallbacks(DriverCallbacks, Protocol):
    def dispatch(self) -> None:
        """Does the work that the core has queued: its jobs and its backlog."""

    def dispatch_later(self) -> None:
        """Has `dispatch` called from elsewhere. It takes no lock and runs no user code."""

    def new_wakeup(self) -> Future[None]:
        """A future for a borrower to await."""

    def is_too_late(self, error: BaseException) -> bool:
        """Whether a future refused its result because its task was cancelled or its loop closed."""

    def await_reset(self, job: Job, awaitable: Awaitable[object]) -> Awaitable[None] | None:
        """Awaits what `reset` gave, and reports `job`. Gives what the releaser must wait for."""

    def release_on_loop(self, release: PendingRelease) -> Awaitable[None] | None:
        """Ends a loan for a caller on another thread. Gives what that caller must wait for."""

# What Python calls.

VERSION: str

@final
class Unfinished: ...

PENDING: Unfinished
DEFERRED: Unfinished

def bad_hook(name: str, hook: object) -> ConfigError: ...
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

    def _survives(self, error: object) -> bool: ...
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

    def _survives(self, error: object) -> bool: ...
    async def __aenter__(self) -> _T_co: ...
    async def __aexit__(self, kind: object, error: object, traceback: object, /) -> None: ...
    @classmethod
    def __class_getitem__(cls, key: Any) -> GenericAlias: ...

@final
class Scope(Generic[_T_co]):
    def __enter__(self) -> _T_co: ...
    def __exit__(self, kind: object, error: object, traceback: object, /) -> None: ...
    @classmethod
    def __class_getitem__(cls, key: Any) -> GenericAlias: ...

@final
class TaskCall(Coroutine[Any, Any, AsyncLease[_T_co]], Generic[_T_co]):
    def __await__(self) -> Generator[Any, None, AsyncLease[_T_co]]: ...
    def __iter__(self) -> Self: ...
    def __next__(self) -> Any: ...
    def send(self, value: Any, /) -> Any: ...
    def throw(self, kind: Any, value: object = None, traceback: object = None, /) -> Any: ...
    def close(self) -> None: ...
    async def __aenter__(self) -> _T_co: ...
    async def __aexit__(self, kind: object, error: object, traceback: object, /) -> None: ...
    @classmethod
    def __class_getitem__(cls, key: Any) -> GenericAlias: ...

@final
class Done:
    """The coroutine that a lease gives when it has nothing to wait for."""

    def __await__(self) -> Generator[Any, None, Any]: ...
    def __iter__(self) -> Self: ...
    def __next__(self) -> Any: ...
    def send(self, value: Any, /) -> Any: ...
    def throw(self, kind: Any, value: object = None, traceback: object = None, /) -> Any: ...
    def close(self) -> None: ...

@disjoint_base
class Source:
    """The base of pools and singletons, each of which has the `SourceCallbacks`."""

class ThreadSource(Source, Generic[_T_co]):
    def __new__(cls, *args: Any, **kwargs: Any) -> Self: ...
    def borrow(self, timeout: Timeout = ..., *, priority: int = 0) -> Scope[_T_co]:
        """Lends a resource for the length of a `with` block."""

    def acquire(self, timeout: Timeout = ..., *, priority: int = 0) -> Lease[_T_co]:
        """Waits for a resource. `timeout` defaults to `acquire_timeout`; `None` is no limit."""

    def try_acquire(self) -> Lease[_T_co] | None:
        """A lease if a resource is ready. Otherwise it starts getting one ready."""

    def open(self, timeout: Timeout = ...) -> None:
        """Waits for `min_size` resources, at least one, or fails with the factory's error."""

    @classmethod
    def __class_getitem__(cls, key: Any) -> GenericAlias: ...

class TaskSource(Source, Generic[_T_co]):
    def __new__(cls, *args: Any, **kwargs: Any) -> Self: ...
    def borrow(self, timeout: Timeout = ..., *, priority: int = 0) -> TaskCall[_T_co]:
        """Lends a resource for the length of an `async with` block."""

    def acquire(self, timeout: Timeout = ..., *, priority: int = 0) -> TaskCall[_T_co]:
        """Waits for a resource. `timeout` defaults to `acquire_timeout`; `None` is no limit."""

    def try_acquire(self) -> AsyncLease[_T_co] | None:
        """A lease if a resource is ready. Otherwise it starts getting one ready. Not awaited."""

    def _open(self, timeout: Timeout) -> Awaitable[None]: ...
    @classmethod
    def __class_getitem__(cls, key: Any) -> GenericAlias: ...

def run_thread(is_timer: bool, is_greenlet: bool) -> None:
    """Serves every threaded pool, until it is no longer needed."""

def close_on_thread(core: Core, timeout: Timeout, must_not_wait: bool) -> Any:
    """Closes `core`, and blocks until it can give the row of a `CloseReport`."""

def close_in_task(
    core: Core, timeout: Timeout, must_not_wait: bool, only_destroys: bool
) -> Awaitable[Any]:
    """The same for asyncio. With `only_destroys` it does not wait for the lent resources."""

@final
class Job:
    """A hook to run. Reports after the first change nothing, and dropping it reports a failure."""

    @staticmethod
    def take(core: Core) -> Job | None:
        """The next job that `core` has queued."""

    @property
    def hook(self) -> str: ...
    @property
    def slot(self) -> int: ...
    @property
    def resource(self) -> Any: ...
    @property
    def timeout(self) -> float | None:
        """Seconds until the hook counts as stuck."""

    @property
    def is_reported(self) -> bool: ...
    def created(self, resource: object, resets: bool, descriptors: Sequence[int]) -> None: ...
    def returned(self, answer: object) -> None:
        """For every hook but `create`. `False` is a failure, and `Unfinished` is understood."""

    def failed(self, error: BaseException) -> None: ...

@final
class PendingRelease:
    def finish(self) -> Awaitable[None] | None:
        """Ends the loan on this thread, in the way that its borrower did."""

    def discard(self) -> None:
        """Ends it without a reset, unless it has ended."""

@final
class Core:
    """One pool's engine and resources. Times are in seconds, and rows are for `_records.py`."""

    def __new__(
        cls, options: dict[str, Any], hooks: dict[str, Callable[..., Any]], *, is_async: bool
    ) -> Self: ...
    @property
    def name(self) -> str: ...
    @property
    def closed(self) -> bool: ...
    @property
    def driver(self) -> DriverCallbacks | None:
        """`None` until this process has attached one."""

    def attach(self, driver: _Driver, identify: Callable[[], object] | None) -> _Driver:
        """Gives the driver that was attached first. `identify` names a task or a greenlet."""

    def set_loop_thread(self, is_this_thread: bool) -> None:
        """Says that the calling thread runs the pool's event loop, or that none does."""

    def set_observed(self, is_observed: bool) -> None: ...
    @property
    def is_busy(self) -> bool:
        """Whether the shared workers have something of this pool's to do."""

    def move_backlog(self, to: list[tuple[list[Future[None]], list[int], bool, list[Any]]]) -> None:
        """Appends the futures to complete, overdue slots, whether the timer moved, and events."""

    @property
    def is_caller_in_hook(self) -> bool: ...
    def next_tick(self) -> float | None:
        """The time until `tick` is due, or `None` if the timer can stop."""

    def tick(self) -> None: ...
    def stats(self) -> tuple[Any, ...]: ...
    def snapshot(self) -> list[Any]: ...
    def resize(self, max_size: int | None, min_size: int | None) -> None: ...
    def retire_all(self) -> None: ...
    def begin_close(self) -> None:
        """Closes the core without waiting or running any hook here, as a finalizer must."""

# For the database adapters.

@disjoint_base
class Gate:
    def __new__(cls) -> Self: ...
    def __enter__(self) -> None: ...
    def __exit__(self, kind: object, error: object, traceback: object, /) -> None: ...
    def shut(self) -> None: ...
    @property
    def is_shut(self) -> bool: ...
    @property
    def calls(self) -> int: ...

@final
class Siblings:
    def __new__(cls) -> Self: ...

@final
class Session:
    @staticmethod
    def postgres(
        settings: object,
        announced_pid: int,
        announced: Sequence[tuple[str, str | None]],
        shows_only_last_tag: bool,
    ) -> Session: ...
    @staticmethod
    def mysql(settings: object) -> Session: ...
    @staticmethod
    def is_permanent_refusal(code: str) -> bool: ...
    @staticmethod
    def announced() -> list[str]: ...
    def hear(self, sql: str, parameters: Sequence[str | None]) -> None: ...
    def open(self, state: str) -> None: ...
    def reset(self, state: str, prepared: int | None) -> None: ...
    def reset_at_once(self, state: str, prepared: int) -> bytes | None: ...
    def next(self, reply: str) -> tuple[str, ...] | None: ...
    def explain(self, code: str) -> ConfigError | None: ...
    def note_statement(self, sql: bytes) -> None: ...
    def note_error(self, code: str) -> None: ...
    def listens_to(self, channel: str) -> bool: ...
    @property
    def is_last_step(self) -> bool: ...
    @property
    def is_in_doubt(self) -> bool: ...
    @property
    def is_retired(self) -> bool: ...
    @property
    def is_behind_pooler(self) -> bool: ...
