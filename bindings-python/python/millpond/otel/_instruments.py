"""The instruments, and how they read the pools' `stats()`."""

import weakref
from collections import Counter
from collections.abc import Iterator
from functools import partial
from types import ModuleType
from typing import Any

from opentelemetry import metrics

import millpond

_PREFIX = "db.client.connection."
POOL_NAME = _PREFIX + "pool.name"
_STATE = _PREFIX + "state"
# The default buckets suit milliseconds.
_BUCKETS = (0.0001, 0.001, 0.005, 0.01, 0.05, 0.1, 0.5, 1, 5, 10, 30)
_LEVELS = (
    ("limit", "max_size", "{connection}", "The most connections allowed"),
    ("idle.min", "min_size", "{connection}", "The connections kept open when unused"),
    ("idle.max", "max_idle", "{connection}", "The most unused connections kept open"),
    ("pending_requests", "waiting", "{request}", "The callers waiting for a connection"),
)


def current(pool: Any) -> Any:
    """A singleton's module stands for whichever pool it has now."""
    return pool.get_pool() if isinstance(pool, ModuleType) else pool


class Instruments:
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

    def watch(self, pool: Any) -> None:
        self.pools = (*(it for it in self.pools if it()), weakref.ref(pool))

    def open_pools(self) -> list[Any]:
        pools = {current(reference()) for reference in self.pools}
        return [pool for pool in pools if pool is not None and not pool.closed]

    def observe(
        self, field: str, attributes: dict[str, str], _: object
    ) -> Iterator[metrics.Observation]:
        totals: Counter[str] = Counter()  # pools may share a name
        for pool in self.open_pools():
            totals[pool.name] += getattr(pool.stats(), field)
        for name, total in totals.items():
            yield metrics.Observation(total, {POOL_NAME: name, **attributes})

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
                self.create_time.record(mean, {POOL_NAME: pool.name})
