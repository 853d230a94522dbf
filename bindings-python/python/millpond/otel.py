"""OpenTelemetry metrics, under the `db.client.connection.*` names.

    pool = millpond.otel.instrument(pool)

A pool that is not instrumented does no work for any of this.
"""

import threading
import weakref
from collections import Counter
from collections.abc import Awaitable, Callable, Coroutine, Generator, Iterator
from functools import cache, partial
from time import perf_counter
from types import ModuleType
from typing import Any, TypeVar, cast, overload

from opentelemetry import metrics

import millpond

__all__ = ["instrument"]

T = TypeVar("T")

_PREFIX = "db.client.connection."
_NAME = _PREFIX + "pool.name"
_STATE = _PREFIX + "state"
# The default buckets suit milliseconds.
_BUCKETS = (0.0001, 0.001, 0.005, 0.01, 0.05, 0.1, 0.5, 1, 5, 10, 30)
_LEVELS = (
    ("limit", "max_size", "{connection}", "The most connections allowed"),
    ("idle.min", "min_size", "{connection}", "The connections kept open when unused"),
    ("pending_requests", "waiting", "{request}", "The callers waiting for a connection"),
)


@overload
def instrument(
    pool: millpond.PoolProtocol[T], *, meter_provider: metrics.MeterProvider | None = None
) -> millpond.PoolProtocol[T]: ...
@overload
def instrument(
    pool: millpond.AsyncPoolProtocol[T], *, meter_provider: metrics.MeterProvider | None = None
) -> millpond.AsyncPoolProtocol[T]: ...
def instrument(pool: Any, *, meter_provider: metrics.MeterProvider | None = None) -> Any:
    """Reports on `pool` until it is closed. For a singleton, pass `millpond` or `millpond.aio`.

    Returns the pool with a stopwatch on it: loans made through that also go into the histograms
    `wait_time` and `use_time`. All else is read from `stats()` when metrics are collected.
    """
    if isinstance(pool, _TimedPool):
        pool = pool._pool
    if not isinstance(_current(pool), millpond.Pool | millpond.AsyncPool):
        raise millpond.ConfigError(f"instrument takes a millpond pool, not {type(pool).__name__}")
    with _lock:
        is_global = meter_provider is metrics.get_meter_provider()
        instruments = _instruments(None if is_global else meter_provider)
        instruments.pools = (*(it for it in instruments.pools if it()), weakref.ref(pool))
    return _TimedPool(pool, instruments)


def _current(pool: Any) -> Any:
    return pool.get_pool() if isinstance(pool, ModuleType) else pool


class _Instruments:
    """One set serves all pools, since a meter ignores the callbacks of a second with its name."""

    def __init__(self, provider: metrics.MeterProvider | None) -> None:
        # Replaced whole, so that collecting takes no lock of ours while it holds the SDK's.
        self.pools: tuple[weakref.ref[Any], ...] = ()
        self.creates_seen: weakref.WeakKeyDictionary[Any, millpond.Stats]
        self.creates_seen = weakref.WeakKeyDictionary()
        meter = metrics.get_meter("millpond", millpond.__version__, provider)

        def histogram(name: str, description: str) -> metrics.Histogram:
            return meter.create_histogram(
                _PREFIX + name, "s", description, explicit_bucket_boundaries_advisory=_BUCKETS
            )

        self.create_time = histogram("create_time", "The time to make a connection")
        self.wait_time = histogram("wait_time", "The time to get a connection from the pool")
        self.use_time = histogram("use_time", "The time from borrowing to returning")
        meter.create_observable_up_down_counter(
            _PREFIX + "count", [self.observe_count], "{connection}", "The connections in each state"
        )
        for name, field, unit, description in _LEVELS:
            callbacks = [partial(self.observe, field, {})]
            meter.create_observable_up_down_counter(_PREFIX + name, callbacks, unit, description)
        meter.create_observable_counter(
            _PREFIX + "timeouts",
            [partial(self.observe, "timeouts", {})],
            "{timeout}",
            "The callers that gave up waiting",
        )

    def open_pools(self) -> list[Any]:
        pools = {_current(reference()) for reference in self.pools}
        return [pool for pool in pools if pool is not None and not pool.closed]

    def observe(
        self, field: str, attributes: dict[str, str], _: object
    ) -> Iterator[metrics.Observation]:
        totals: Counter[str] = Counter()  # pools may share a name
        for pool in self.open_pools():
            totals[pool.name] += getattr(pool.stats(), field)
        for name, total in totals.items():
            yield metrics.Observation(total, {_NAME: name, **attributes})

    def observe_count(self, options: object) -> Iterator[metrics.Observation]:
        self.record_creates()
        yield from self.observe("idle", {_STATE: "idle"}, options)
        yield from self.observe("in_use", {_STATE: "used"}, options)

    def record_creates(self) -> None:
        """Each create since the last collection counts as their mean: count and sum are exact."""
        for pool in self.open_pools():
            before = self.creates_seen.get(pool, millpond.Stats())
            now = self.creates_seen[pool] = pool.stats()
            if now.created < before.created:  # totals restart after a fork, and on a new loop
                before = millpond.Stats()
            count = now.created - before.created
            for _ in range(count):
                mean = (now.create_time - before.create_time) / count
                self.create_time.record(mean, {_NAME: pool.name})


_instruments = cache(_Instruments)
_lock = threading.Lock()


class _TimedPool:
    def __init__(self, pool: Any, instruments: _Instruments) -> None:
        self._pool = pool
        self._instruments = instruments
        # Protocol checks do not consult `__getattr__`.
        for name in ("open", "stats", "snapshot", "resize", "retire_all", "close"):
            setattr(self, name, getattr(pool, name))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._pool, name)

    def borrow(self, *args: Any, **kwargs: Any) -> Any:
        return _TimedLoan(self, partial(self._pool.borrow, *args, **kwargs))

    def acquire(self, *args: Any, **kwargs: Any) -> Any:
        ask = partial(self._pool.acquire, *args, **kwargs)
        if isinstance(_current(self._pool), millpond.Pool):
            return _TimedLoan(self, ask)._acquire()
        return _TimedAcquisition(_TimedLoan(self, ask))

    def try_acquire(self) -> Any:
        return _TimedLoan(self, self._pool.try_acquire)._acquire()

    def __enter__(self) -> "_TimedPool":
        self._pool.__enter__()
        return self

    def __exit__(self, *exc_info: object) -> None:
        self._pool.__exit__(*exc_info)

    async def __aenter__(self) -> "_TimedPool":
        await self._pool.__aenter__()
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        await self._pool.__aexit__(*exc_info)


class _TimedLoan:
    """Stands for a lease, or for the scope that `borrow` gives."""

    def __init__(self, pool: _TimedPool, ask: Callable[[], Any]) -> None:
        self._instruments = pool._instruments
        self._attributes = {_NAME: _current(pool._pool).name}
        self._ask = ask
        self._loan: Any = None
        self._lent_at: float | None = None

    def _begin(self, asked_at: float) -> None:
        self._lent_at = perf_counter()
        self._instruments.wait_time.record(self._lent_at - asked_at, self._attributes)

    def _end(self) -> Any:
        lent_at, self._lent_at = self._lent_at, None
        if lent_at is not None:
            self._instruments.use_time.record(perf_counter() - lent_at, self._attributes)
        return self._loan

    def _acquire(self) -> "_TimedLoan | None":
        asked_at = perf_counter()
        self._loan = self._ask()
        if self._loan is None:
            return None
        self._begin(asked_at)
        return self

    async def _acquire_async(self) -> "_TimedLoan":
        asked_at = perf_counter()
        self._loan = await self._ask()
        self._begin(asked_at)
        return self

    @property
    def resource(self) -> Any:
        return self._loan.resource

    def proxy(self) -> Any:
        return self._loan.proxy()

    def release(self) -> Any:
        return self._end().release()

    def discard(self) -> Any:
        return self._end().discard()

    def __enter__(self) -> Any:
        if self._lent_at is not None:
            return self._loan.__enter__()
        asked_at = perf_counter()
        self._loan = self._loan or self._ask()
        resource = self._loan.__enter__()
        self._begin(asked_at)
        return resource

    def __exit__(self, *exc_info: object) -> None:
        self._end().__exit__(*exc_info)

    async def __aenter__(self) -> Any:
        if self._lent_at is not None:
            return await self._loan.__aenter__()
        asked_at = perf_counter()
        self._loan = self._loan or self._ask()
        resource = await self._loan.__aenter__()
        self._begin(asked_at)
        return resource

    def __aexit__(self, *exc_info: object) -> Awaitable[None]:
        return cast(Awaitable[None], self._end().__aexit__(*exc_info))


class _TimedAcquisition(Coroutine[Any, Any, _TimedLoan]):
    """As an asyncio pool's `acquire()`, it can be awaited, made a task or entered."""

    def __init__(self, loan: _TimedLoan) -> None:
        self._loan = loan
        self._steps = loan._acquire_async()

    def __await__(self) -> Generator[Any, None, _TimedLoan]:
        return self._steps.__await__()

    def send(self, value: Any) -> Any:
        return self._steps.send(value)

    def throw(self, *error: Any) -> Any:
        return self._steps.throw(*error)

    def close(self) -> None:
        self._steps.close()

    async def __aenter__(self) -> Any:
        return await (await self).__aenter__()

    def __aexit__(self, *exc_info: object) -> Awaitable[None]:
        return self._loan.__aexit__(*exc_info)
