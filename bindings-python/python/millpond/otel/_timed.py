"""Stand-ins for a pool and its loans, which time each wait and each use."""

from collections.abc import Coroutine, Generator
from time import perf_counter
from typing import Any

import millpond

from ._instruments import POOL_NAME, Instruments, current


class TimedPool:
    def __init__(self, pool: Any, instruments: Instruments) -> None:
        self._pool = pool
        self._instruments = instruments
        self._is_threaded = isinstance(current(pool), millpond.Pool)
        # Protocol checks do not consult `__getattr__`.
        for name in ("open", "stats", "snapshot", "resize", "retire_all", "close"):
            setattr(self, name, getattr(pool, name))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._pool, name)

    def _stopwatch(self) -> "_Stopwatch":
        return _Stopwatch(self._instruments, current(self._pool).name)

    def borrow(self, *args: Any, **kwargs: Any) -> Any:
        kind = _TimedScope if self._is_threaded else _TimedAcquisition
        return kind(self._pool.borrow(*args, **kwargs), self._stopwatch())

    def acquire(self, *args: Any, **kwargs: Any) -> Any:
        if not self._is_threaded:
            return self.borrow(*args, **kwargs)
        asked_at = perf_counter()
        return _TimedLease(self._pool.acquire(*args, **kwargs), self._stopwatch().start(asked_at))

    def try_acquire(self) -> Any:
        asked_at = perf_counter()
        lease = self._pool.try_acquire()
        return lease and _TimedLease(lease, self._stopwatch().start(asked_at))

    def __enter__(self) -> "TimedPool":
        self._pool.__enter__()
        return self

    def __exit__(self, *exc_info: object) -> None:
        self._pool.__exit__(*exc_info)

    async def __aenter__(self) -> "TimedPool":
        await self._pool.__aenter__()
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        await self._pool.__aexit__(*exc_info)


class _Stopwatch:
    def __init__(self, instruments: Instruments, pool_name: str) -> None:
        self.instruments = instruments
        self.attributes = {POOL_NAME: pool_name}
        self.lent_at: float | None = None

    def start(self, asked_at: float) -> "_Stopwatch":
        self.lent_at = perf_counter()
        self.instruments.wait_time.record(self.lent_at - asked_at, self.attributes)
        return self

    def stop(self) -> None:
        lent_at, self.lent_at = self.lent_at, None
        if lent_at is not None:
            self.instruments.use_time.record(perf_counter() - lent_at, self.attributes)


class _TimedLoan:
    def __init__(self, loan: Any, stopwatch: _Stopwatch) -> None:
        self._loan = loan
        self._stopwatch = stopwatch

    def _ending(self) -> Any:
        self._stopwatch.stop()
        return self._loan

    def __exit__(self, *exc_info: object) -> None:
        self._ending().__exit__(*exc_info)

    def __aexit__(self, *exc_info: object) -> Any:
        return self._ending().__aexit__(*exc_info)


class _TimedLease(_TimedLoan):
    @property
    def resource(self) -> Any:
        return self._loan.resource

    def proxy(self) -> Any:
        return millpond.proxy_for(self)

    def release(self) -> Any:
        return self._ending().release()

    def discard(self) -> Any:
        return self._ending().discard()

    def __enter__(self) -> Any:
        return self._loan.__enter__()

    def __aenter__(self) -> Any:
        return self._loan.__aenter__()


class _TimedScope(_TimedLoan):
    def __enter__(self) -> Any:
        asked_at = perf_counter()
        resource = self._loan.__enter__()
        self._stopwatch.start(asked_at)
        return resource


class _TimedAcquisition(_TimedLoan, Coroutine[Any, Any, _TimedLease]):
    """As what an asyncio pool's `borrow()` gives, it can be entered, awaited or made a task."""

    _begun: Coroutine[Any, Any, _TimedLease] | None = None

    async def __aenter__(self) -> Any:
        asked_at = perf_counter()
        resource = await self._loan.__aenter__()
        self._stopwatch.start(asked_at)
        return resource

    async def _acquire(self) -> _TimedLease:
        asked_at = perf_counter()
        return _TimedLease(await self._loan, self._stopwatch.start(asked_at))

    @property
    def _steps(self) -> Coroutine[Any, Any, _TimedLease]:
        """Made on demand, since one that is never awaited warns."""
        self._begun = self._begun or self._acquire()
        return self._begun

    def __await__(self) -> Generator[Any, None, _TimedLease]:
        return self._steps.__await__()

    def send(self, value: Any) -> Any:
        return self._steps.send(value)

    def throw(self, *error: Any) -> Any:
        return self._steps.throw(*error)

    def close(self) -> None:
        self._steps.close()
