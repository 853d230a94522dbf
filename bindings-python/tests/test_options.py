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
def test_a_bad_option_is_named_with_its_value(face, factory, option, value, shown):
    with pytest.raises(ConfigError, match=f"^{option} .*{re.escape(shown)}"):
        face.Pool(**{**factory.hooks, option: value})
    assert factory.made == []


@pytest.mark.parametrize(("typo", "meant"), [("maxsize", "max_size"), ("valdate", "validate")])
def test_a_misspelling_gets_the_nearest_name(face, typo, meant):
    with pytest.raises(ConfigError, match=f"{typo}.*did you mean {meant}"):
        face.Pool(object, None, **{typo: 1})


def test_create_and_destroy_are_required(face):
    with pytest.raises(ConfigError, match="create is required"):
        face.Pool(destroy=None)
    with pytest.raises(ConfigError, match="create must be"):
        face.Pool(None, None)
    with pytest.raises(ConfigError, match=r"destroy is required.*None"):
        face.Pool(object)


def test_the_typed_options_are_the_engines():
    source = (Path(__file__).parents[2] / "pool-core/src/options/table.rs").read_text()
    engines = set(re.findall(r"^ +(\w+): .* = ", source, re.MULTILINE))
    assert set(millpond.Options.__annotations__) == engines | {"on_event"}


@pytest.mark.parametrize("timeout", [None, 5, 5.0, timedelta(seconds=5), float("inf"), 1e12, ...])
def test_every_spelling_of_a_timeout_works(face, timeout):
    pool = face.Pool(object, None)
    face.call(face.call(pool.acquire, timeout).release)
    face.scope(pool, timeout=timeout, priority=-3)
    face.call(pool.open, timeout)
    assert face.call(pool.close, timeout=timeout).outstanding == 0


@pytest.mark.parametrize("bad", [-1, "1", True, float("nan")])
def test_a_bad_argument_changes_nothing(face, bad):
    pool = face.Pool(object, None)
    face.scope(pool)
    for method in (pool.acquire, pool.borrow, pool.open, pool.close):
        with pytest.raises(ConfigError, match=r"^timeout must be"):
            face.call(method, timeout=bad)
    with pytest.raises(ConfigError, match=r"^max_size must be"):
        face.call(pool.resize, bad)
    with pytest.raises(ConfigError, match=r"^priority must be"):
        face.call(pool.acquire, priority=0.5)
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
