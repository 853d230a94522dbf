import pickle
import re
from datetime import timedelta
from pathlib import Path

import pytest
from fakes import raiser

import millpond
from millpond import ConfigError


@pytest.mark.parametrize(
    ("option", "value", "shown"),
    [
        ("max_size", "10", '"10"'),
        ("max_size", True, "True"),
        ("max_size", 0, "0"),
        ("max_size", -1, "-1"),
        ("max_size", 1.5, "1.5"),
        ("max_size", float("nan"), "nan"),
        ("max_size", 10**30, str(10**30)),
        ("max_size", None, "None"),
        ("min_size", 11, "11"),
        ("acquire_timeout", timedelta(seconds=-1), "timedelta"),
        ("acquire_timeout", [1], "[1]"),
        ("idle_order", "lifo", "lifo"),
        ("name", "\ud800", "ud800"),
        ("validate", 3, "3"),
        ("on_event", "log", "log"),
    ],
)
def test_a_bad_option_is_named_with_its_value(api, factory, option, value, shown):
    with pytest.raises(ConfigError, match=f"^{option} .*{re.escape(shown)}"):
        api.Pool(**{**factory.hooks, option: value})
    assert factory.made == []


@pytest.mark.parametrize(("typo", "meant"), [("maxsize", "max_size"), ("valdate", "validate")])
def test_a_misspelling_gets_the_nearest_name(api, typo, meant):
    with pytest.raises(ConfigError, match=f"{typo}.*did you mean {meant}"):
        api.Pool(object, None, **{typo: 1})


def test_create_and_destroy_are_required(api):
    with pytest.raises(ConfigError, match="create is required"):
        api.Pool(destroy=None)
    with pytest.raises(ConfigError, match="create must be"):
        api.Pool(None, None)
    with pytest.raises(ConfigError, match=r"destroy is required.*None"):
        api.Pool(object)


def test_the_typed_options_are_the_engines():
    source = (Path(__file__).parents[2] / "pool-core/src/options/table.rs").read_text()
    engines = set(re.findall(r"^ +(\w+): .* = ", source, re.MULTILINE))
    assert set(millpond.Options.__annotations__) == engines | {"on_event"}


@pytest.mark.parametrize("timeout", [None, 5, 5.0, timedelta(seconds=5), float("inf"), 1e12, ...])
def test_every_spelling_of_a_timeout_works(api, timeout):
    pool = api.Pool(object, None)
    api.call(api.call(pool.acquire, timeout).release)
    api.scope(pool, timeout=timeout, priority=-3)
    api.call(pool.open, timeout)
    assert api.call(pool.close, timeout=timeout).outstanding == 0


@pytest.mark.parametrize("bad", [-1, "1", True, float("nan")])
def test_a_bad_argument_changes_nothing(api, bad):
    pool = api.Pool(object, None)
    api.scope(pool)
    for method in (pool.acquire, pool.borrow, pool.open, pool.close):
        with pytest.raises(ConfigError, match=r"^timeout must be"):
            api.call(method, timeout=bad)
    with pytest.raises(ConfigError, match=r"^max_size must be"):
        api.call(pool.resize, bad)
    with pytest.raises(ConfigError, match=r"^priority must be"):
        api.call(pool.acquire, priority=0.5)
    assert (pool.closed, pool.stats().idle, pool.stats().acquired) == (False, 1, 1)


def test_an_unprintable_value_fails_with_its_own_error():
    class Unprintable:
        __repr__ = raiser(LookupError())

    with pytest.raises(LookupError):
        millpond.Pool(object, None, max_size=Unprintable())


@pytest.mark.parametrize(
    ("kind", "builtin"),
    [
        (millpond.AcquireTimeoutError, TimeoutError),
        (millpond.QueueFullError, RuntimeError),
        (millpond.UnavailableError, ConnectionError),
        (millpond.PoolClosedError, RuntimeError),
        (millpond.StaleLeaseError, RuntimeError),
        (millpond.ConfigError, ValueError),
    ],
)
def test_errors_derive_from_builtins_and_pickle(kind, builtin):
    copy = pickle.loads(pickle.dumps(kind("why")))
    assert (type(copy), str(copy)) == (kind, "why")
    assert isinstance(copy, builtin)
    assert isinstance(copy, millpond.PoolError)
