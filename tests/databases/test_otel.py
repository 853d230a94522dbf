"""The metrics, as OpenTelemetry's own SDK reads them."""

import asyncio
import gc
import time

import pytest
from faults import in_background
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.semconv._incubating.attributes import db_attributes
from opentelemetry.semconv._incubating.metrics import db_metrics

import millpond
from millpond.otel import instrument

PREFIX = "db.client.connection."
STATE = db_attributes.DB_CLIENT_CONNECTION_STATE


class Metrics:
    def __init__(self):
        self.reader = InMemoryMetricReader()
        self.provider = MeterProvider([self.reader])

    def instrument(self, pool):
        return instrument(pool, meter_provider=self.provider)

    def collect(self):
        data = self.reader.get_metrics_data()
        return data.resource_metrics[0].scope_metrics[0].metrics if data else []

    def read(self, pool="default"):
        """A histogram reads as its count and sum."""
        return {
            point.attributes.get(STATE, metric.name.removeprefix(PREFIX)): (
                (point.count, point.sum) if metric.unit == "s" else point.value
            )
            for metric in self.collect()
            for point in metric.data.data_points
            if point.attributes[db_attributes.DB_CLIENT_CONNECTION_POOL_NAME] == pool
        }


@pytest.fixture
def metrics():
    metrics = Metrics()
    yield metrics
    metrics.provider.shutdown()


def test_names_units_and_kinds_are_the_conventions(metrics):
    class Spy:
        def __getattr__(self, kind):
            return lambda name, unit, description: (name, unit, kind.removeprefix("create_"))

    with metrics.instrument(millpond.Pool(object, None)) as pool:
        pool.acquire().release()
        found = metrics.collect()
    assert len(found) == 9
    for metric in found:
        monotonic = getattr(metric.data, "is_monotonic", None)
        kind = {None: "histogram", True: "counter", False: "up_down_counter"}[monotonic]
        official = getattr(db_metrics, "create_" + metric.name.replace(".", "_"))(Spy())
        assert (metric.name, metric.unit, kind) == official


def test_levels_follow_the_pool(metrics, eventually):
    with millpond.Pool(object, None, name="db", min_size=2, max_size=2) as pool:
        metrics.instrument(pool)
        pool.open()
        with pool.borrow():
            assert metrics.read("db").items() >= {"idle": 1, "used": 1, "idle.min": 2}.items()
            with pool.borrow():
                with pytest.raises(millpond.AcquireTimeoutError):
                    pool.acquire(timeout=0.01)
                waiter = in_background(lambda: pool.acquire().release())
                eventually(lambda: metrics.read("db")["pending_requests"] == 1)
        waiter.result()
        pool.resize(max_size=7)
        assert metrics.read("db").items() >= {"limit": 7, "timeouts": 1, "used": 0}.items()
    assert "limit" not in metrics.read("db")


@pytest.mark.parametrize(("options", "most"), [({}, 7), ({"max_idle": 3}, 3)])
def test_idle_max_is_the_limit_in_force(metrics, options, most):
    with metrics.instrument(millpond.Pool(object, None, **options)) as pool:
        pool.resize(max_size=7)
        assert metrics.read()["idle.max"] == most


def test_loan_that_ends_through_a_proxy_is_timed(metrics):
    with metrics.instrument(millpond.Pool(list, None)) as pool:
        lease = pool.acquire()
        proxy = lease.proxy()
        proxy.append(1)
        proxy.close()
        assert (metrics.read()["use_time"][0], pool.stats().in_use) == (1, 0)
        lease.release()
        assert metrics.read()["use_time"][0] == 1
        with pytest.raises(millpond.StaleLeaseError):
            proxy.append(2)


def test_times_are_recorded_once_each_in_seconds(metrics):
    with metrics.instrument(millpond.Pool(lambda: time.sleep(0.05) or [], None)) as pool:
        with pool.borrow():
            time.sleep(0.02)
        with pool.acquire() as resource:
            assert resource == []
        lease = pool.try_acquire()
        lease.release()
        lease.release()
        metrics.read()
        read = metrics.read()
    for name, count, least in [("create", 1, 0.04), ("wait", 3, 0.04), ("use", 3, 0.02)]:
        assert read[f"{name}_time"][0] == count
        assert least <= read[f"{name}_time"][1] < 10


def test_instrumented_pool_keeps_its_rules_and_borrow_sites(metrics):
    with metrics.instrument(millpond.Pool(object, None, max_size=1)) as pool:
        with pytest.raises(KeyError), pool.borrow() as first:
            assert pool.try_acquire() is None
            raise KeyError
        with pool.borrow() as second:
            assert second is not first
            assert "test_otel.py" in pool.snapshot()[0].holder.site
        assert isinstance(pool, millpond.PoolProtocol)


def test_asyncio_pool(metrics):
    async def main():
        async with metrics.instrument(millpond.AsyncPool(object, None)) as pool:
            async with pool.borrow(timeout=5):
                assert metrics.read()["used"] == 1
            async with pool.acquire():
                pass
            await (await pool.acquire()).discard()
            assert metrics.read()["use_time"][0] == metrics.read()["wait_time"][0] == 3

    asyncio.run(main())


@pytest.mark.parametrize("method", ["borrow", "acquire"])
def test_asyncio_loan_can_be_awaited_made_a_task_or_cancelled(metrics, method):
    async def main():
        async with metrics.instrument(millpond.AsyncPool(list, None, max_size=1)) as pool:
            ask = getattr(pool, method)
            lease = await ask()
            cancelled, served = asyncio.create_task(ask()), asyncio.create_task(ask())
            await asyncio.sleep(0)
            cancelled.cancel()
            await lease.proxy().close()
            async with await served as resource:
                assert resource == []
            assert (cancelled.cancelled(), pool.stats().in_use) == (True, 0)
            assert metrics.read()["use_time"][0] == metrics.read()["wait_time"][0] == 2

    asyncio.run(main())


def test_pools_are_told_apart_by_name_counted_once_and_not_kept_alive(metrics):
    pools = [millpond.Pool(object, None, name=name, max_size=3) for name in "aab"]
    for index in (0, 1, 2, 2):
        metrics.instrument(metrics.instrument(pools[index]))
    assert (metrics.read("a")["limit"], metrics.read("b")["limit"]) == (6, 3)
    del pools[0]
    gc.collect()
    assert metrics.read("a")["limit"] == 3


def test_singleton_is_followed_through_replace(metrics):
    millpond.configure(create=object, destroy=None, max_size=2)
    try:
        metrics.instrument(millpond)
        millpond.replace(create=object, destroy=None, max_size=5)
        assert metrics.read()["limit"] == 5
    finally:
        millpond.close()


def test_each_create_is_recorded_with_its_own_time(metrics):
    pauses = iter([0, 0.06])
    pool = metrics.instrument(millpond.Pool(lambda: time.sleep(next(pauses)), None))
    with pool, pool.borrow(), pool.borrow():
        pass
    (histogram,) = [it for it in metrics.collect() if it.name == PREFIX + "create_time"]
    (point,) = histogram.data.data_points
    assert point.count == 2 and point.min < point.max >= 0.05


def test_instrumenting_gives_the_pool_itself_and_twice_times_each_loan_once(metrics):
    with millpond.Pool(object, None) as pool:
        assert metrics.instrument(metrics.instrument(pool)) is pool
        pool.acquire().release()
        assert metrics.read()["use_time"][0] == 1


def test_something_else_is_refused(metrics):
    with pytest.raises(millpond.ConfigError, match="takes a millpond pool"):
        metrics.instrument("db")
