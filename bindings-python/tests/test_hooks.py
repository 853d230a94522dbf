import asyncio
import contextvars
import sqlite3
import threading
import xmlrpc.client
from functools import partial
from types import SimpleNamespace

import pytest
from apis import PATIENCE, eventually, in_thread
from fakes import raiser

import millpond


@pytest.mark.parametrize(("options", "rows"), [({}, ["B"]), ({"reset": None}, ["A", "B"])])
def test_unfinished_writes_are_rolled_back_by_default(api, options, rows):
    connect = partial(sqlite3.connect, ":memory:", check_same_thread=False)
    pool = api.Pool(connect, sqlite3.Connection.close, max_size=1, **options)
    api.scope(pool, lambda conn: conn.execute("create table t (who)"))
    api.scope(pool, lambda conn: conn.execute("insert into t values ('A')"))
    api.scope(pool, lambda conn: (conn.execute("insert into t values ('B')"), conn.commit()))
    assert api.scope(pool, lambda conn: [who for (who,) in conn.execute("select * from t")]) == rows
    api.call(pool.close)


def test_only_a_dbapi_type_or_its_wrapper_is_rolled_back(api):
    rolled_back = []

    class Transactional:
        def rollback(self):
            rolled_back.append(type(self))

    class Connection(Transactional):
        commit = cursor = id

    class Wrapper:
        def __getattr__(self, name):
            return getattr(Connection(), name)

    remote = xmlrpc.client.ServerProxy(
        "http://unused", SimpleNamespace(request=lambda *_, **__: [rolled_back.append("remote")])
    )
    pool = api.Pool([remote, Transactional(), Connection(), Wrapper()].pop, None)
    for lease in [api.call(pool.acquire) for _ in range(4)]:
        api.call(lease.release)
    assert (rolled_back, pool.stats().idle) == ([Connection, Connection], 4)


@pytest.mark.parametrize(
    ("hook", "answer", "is_kept"),
    [
        ("reset", False, False),
        ("reset", 0, True),
        ("is_broken", "yes", False),
        ("is_broken", 0, True),
        ("validate", None, True),
        ("validate", "yes", True),
        ("validate", 0, False),
    ],
)
def test_what_a_hook_answers(api, factory, hook, answer, is_kept):
    answers = {hook: lambda resource: answer if resource.number == 1 and used else None}
    used = False
    pool = api.Pool(**factory.hooks, **answers, validate_after=0)
    lease = api.call(pool.acquire)
    used = True
    api.call(lease.release)
    assert api.scope(pool).number == (1 if is_kept else 2)


@pytest.mark.parametrize("resource", [None, False, (), (1, 2), ValueError("x"), StopIteration(1)])
def test_any_object_can_be_a_resource(api, resource):
    pool = api.Pool(lambda: resource, None)
    assert api.scope(pool, lambda it: [it])[0] is resource
    leases = [api.call(pool.acquire) for _ in range(2)]
    assert [lease.resource is resource for lease in leases] == [True, True]
    for lease in leases:
        api.call(lease.release)


@pytest.mark.parametrize("error", [SystemExit(1), asyncio.CancelledError(), StopIteration()])
def test_whatever_create_raises_is_the_cause(api, factory, error):
    pool = api.Pool(**{**factory.hooks, "create": raiser(error)}, breaker_threshold=1)
    with pytest.raises(millpond.UnavailableError) as caught:
        api.call(pool.acquire)
    assert caught.value.__cause__ is error


@pytest.mark.parametrize("wrapped", [OSError("wrong password"), "wrong password"])
def test_the_cause_is_what_a_permanent_error_wraps_or_else_itself(api, factory, wrapped):
    marked = millpond.PermanentError(wrapped)
    pool = api.Pool(**{**factory.hooks, "create": raiser(marked)})
    with pytest.raises(millpond.UnavailableError, match="wrong password") as caught:
        api.call(pool.acquire)
    assert caught.value.__cause__ is (marked if isinstance(wrapped, str) else wrapped)
    assert pool.stats().create_failures == 1


async def coroutine_hook(*_):
    pass


@pytest.mark.parametrize(
    "hook", ["create", "destroy", "validate", "reset", "is_broken", "on_event"]
)
def test_a_threaded_pool_refuses_async_hooks(factory, hook):
    with pytest.raises(millpond.ConfigError, match=f"^{hook} gives an awaitable"):
        millpond.Pool(**{**factory.hooks, hook: coroutine_hook})


def test_an_awaitable_from_a_threaded_create_is_a_config_error(factory):
    pool = millpond.Pool(**{**factory.hooks, "create": lambda: coroutine_hook()})
    with pytest.raises(millpond.ConfigError, match="use AsyncPool"):
        pool.acquire()


def test_an_awaitable_from_a_threaded_reset_retires_the_resource(factory):
    with millpond.Pool(**factory.hooks, reset=lambda _: coroutine_hook()) as pool:
        pool.acquire().release()
    assert isinstance(factory.told("hook_failure")[0].error, millpond.ConfigError)
    assert factory.told("destroy")[0].reason == "reset_failed"


def test_an_awaitable_from_is_broken_is_a_config_error(api, factory):
    pool = api.Pool(**factory.hooks, is_broken=lambda _: coroutine_hook())
    with pytest.raises(millpond.ConfigError, match="is_broken"):
        api.call(pool.acquire)
    assert api.call(pool.close).outstanding == 0


@pytest.mark.parametrize("hook", ["reset", "is_broken"])
def test_ctrl_c_in_a_callers_hook_reaches_the_caller_and_loses_nothing(factory, hook):
    with millpond.Pool(**factory.hooks, **{hook: raiser(KeyboardInterrupt())}) as pool:  # noqa: SIM117
        with pytest.raises(KeyboardInterrupt):
            pool.acquire().release()
    factory.assert_whole()


def test_abort_unblocks_a_hung_hook(factory):
    unblocked, aborted = threading.Event(), []
    with millpond.Pool(
        **factory.hooks,
        reset=lambda _: unblocked.wait(PATIENCE),
        abort=lambda resource: (aborted.append(resource.number), unblocked.set()),
        hook_timeout=0.05,
    ) as pool:
        pool.acquire().release()
    assert aborted == factory.destroyed == [1]


def test_every_hook_may_call_the_pool(api, factory, caplog):
    called = set()

    def calling(name, hook):
        def run(*args):
            pool.stats(), pool.snapshot(), pool.resize(4), repr(pool)
            called.add(name)
            return hook(*args)

        return run

    hooks = {**factory.hooks, "on_event": raiser(LookupError("listener"))}
    hooks |= dict.fromkeys(["validate", "reset", "is_broken"], lambda _: None)
    pool = api.Pool(**{name: calling(name, it) for name, it in hooks.items()}, validate_after=0)
    assert [api.scope(pool).number for _ in range(3)] == [1, 1, 1]
    api.call(api.call(pool.acquire).discard)
    eventually(lambda: called == set(hooks) and factory.destroyed)
    assert api.call(pool.close).outstanding == 0
    assert "on_event failed" in caplog.text


def test_a_hook_that_closes_its_pool_does_not_wait_for_itself(api):
    pool = api.Pool(object, lambda _: pool.close(timeout=None), hook_timeout=None)
    api.call(api.call(pool.acquire).discard)
    eventually(lambda: pool.closed and pool.stats().destroyed == 1)


@pytest.mark.parametrize("hook", ["reset", "is_broken"])
def test_a_hook_on_the_borrowers_thread_does_not_wait_for_itself_either(hook):
    reports = []
    pool = millpond.Pool(object, None, **{hook: lambda _: reports.append(pool.close(timeout=None))})
    in_thread(lambda: pool.acquire().release()).result(PATIENCE)
    assert (reports[0].outstanding, pool.close().outstanding) == (1, 0)


@pytest.mark.parametrize("hook", ["reset", "is_broken"])
def test_an_error_from_a_borrowers_hook_keeps_its_traceback(api, factory, hook):
    def fail(resource):
        if resource.number == 1:
            raise LookupError

    api.scope(api.Pool(**factory.hooks, **{hook: fail}))
    eventually(lambda: factory.told("hook_failure"))
    assert factory.told("hook_failure")[0].error.__traceback__.tb_frame.f_code is fail.__code__


def test_a_listener_on_the_borrowers_thread_does_not_wait_for_itself():
    def close(event):
        if event.kind == "hook_failure":
            reports.append(pool.close(timeout=None))

    pool, reports = millpond.Pool(object, None, reset=lambda _: False, on_event=close), []
    with pool.borrow():
        in_thread(lambda: pool.acquire().release()).result(PATIENCE)
    assert reports[0].outstanding >= 1


def test_a_hook_that_closes_another_pool_waits_for_it(factory):
    inner = millpond.Pool(**factory.hooks)
    inner.open()
    reports = []
    with millpond.Pool(object, None, reset=lambda _: reports.append(inner.close())) as outer:
        outer.acquire().release()
    assert (reports[0].outstanding, factory.destroyed) == (0, [1])


def test_the_pools_own_jobs_see_no_callers_context(api):
    request = contextvars.ContextVar("request", default="none")
    pool = api.Pool(request.get, None)
    lease = api.call(lambda: (request.set("mine"), pool.acquire())[1])
    assert lease.resource == "none"
    api.call(lease.release)
