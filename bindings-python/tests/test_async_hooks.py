"""The tasks in which an async pool runs its hooks."""

import asyncio
import contextvars
import gc
import sys
from contextlib import suppress

import pytest
from apis import PATIENCE, until

import millpond
from millpond import AsyncPool

on_the_loans_path = pytest.mark.parametrize("hook", ["validate", "reset"])
with_eager_tasks = pytest.mark.skipif(
    sys.version_info < (3, 12), reason="a hook starts at once only where Python has eager tasks"
)


async def cycle(pool):
    async with pool.borrow(timeout=PATIENCE) as resource:
        return resource.number


def test_cancelling_a_release_does_not_cut_its_reset_short(factory):
    async def main():
        go_on, resets = asyncio.Event(), []

        async def reset(resource):
            await go_on.wait()
            resets.append(resource.number)

        async with AsyncPool(**factory.hooks, reset=reset, max_size=1) as pool:
            asyncio.create_task((await pool.acquire()).release()).cancel()
            await asyncio.sleep(0.01)
            assert pool.try_acquire() is None
            go_on.set()
            async with pool.borrow() as resource:
                assert (resource.number, resets) == (1, [1])

    asyncio.run(main())


@pytest.mark.parametrize("hook", ["create", "validate", "reset", "destroy"])
def test_an_overdue_hook_is_cancelled(factory, hook):
    cancelled, hooks = [], factory.hooks

    async def hang_once(*args):
        if not cancelled:
            try:
                await asyncio.Event().wait()
            finally:
                cancelled.append(hook)
        return hooks.get(hook, id)(*args)

    async def main():
        limits = {"hook_timeout": 0.05, "create_timeout": 0.05, "validate_after": 0, "max_uses": 2}
        async with AsyncPool(**{**hooks, hook: hang_once}, max_size=1, **limits) as pool:
            for _ in range(3):
                await (await pool.acquire()).release()
            assert (cancelled, pool.stats().stuck) == ([hook], 0)

    asyncio.run(main())


@pytest.mark.parametrize("waits", [False, True])
@pytest.mark.parametrize("hook", ["create", "validate", "reset", "destroy"])
def test_generator_exit_is_a_failure_like_any_other(factory, caplog, hook, waits):
    errors, hooks = [error := GeneratorExit()], factory.hooks

    async def fail_once(*args):
        if waits:
            await asyncio.sleep(0)
        if errors:
            raise errors.pop()
        return hooks.get(hook, id)(*args)

    async def main():
        async with AsyncPool(**{**hooks, hook: fail_once}, validate_after=0) as pool:
            await cycle(pool)

    asyncio.run(main())
    assert [event.error for event in factory.told("hook_failure")] == [error]
    factory.events.clear()
    gc.collect()
    assert caplog.text == ""


@with_eager_tasks
@on_the_loans_path
def test_a_hook_that_never_waits_takes_no_turn_of_the_loop(factory, hook):
    calls, turns = [], []

    async def note(resource):
        calls.append(resource)

    async def main():
        async with AsyncPool(**factory.hooks, **{hook: note}, validate_after=0) as pool:
            await cycle(pool)
            asyncio.get_running_loop().call_soon(turns.append, 1)
            for _ in range(100):
                await cycle(pool)
            assert (len(calls), turns) == (101, [])
            assert len(asyncio.all_tasks()) <= 3
            await asyncio.sleep(0)
            assert asyncio.all_tasks() == {asyncio.current_task()}

    asyncio.run(main())


@on_the_loans_path
def test_a_hook_keeps_one_task_and_one_context_that_are_not_the_callers(factory, hook):
    variable, seen = contextvars.ContextVar("variable", default="unset"), []

    async def look(_):
        task, before, token = asyncio.current_task(), variable.get(), variable.set("hook")
        await asyncio.sleep(0.001)
        seen.append((task, asyncio.current_task(), before, variable.get()))
        variable.reset(token)

    async def main():
        variable.set("caller")
        caller = asyncio.current_task()
        async with AsyncPool(**factory.hooks, **{hook: look}, validate_after=0) as pool:
            assert [await cycle(pool) for _ in range(3)] == [1, 1, 1]
            assert (asyncio.current_task(), variable.get()) == (caller, "caller")
        for first, later, *values in seen:
            assert first is later and first not in (None, caller)
            assert values == ["unset", "hook"]

    asyncio.run(main(), debug=True)
    assert len(seen) == 3


@on_the_loans_path
def test_a_hook_that_cancels_itself_cancels_what_it_awaits_and_nothing_else(factory, hook):
    children = []

    async def cancel_once(_):
        if not children:
            children.append(asyncio.create_task(asyncio.Event().wait()))
            asyncio.current_task().cancel()
            await children[0]

    async def main():
        async with AsyncPool(**factory.hooks, **{hook: cancel_once}, validate_after=0) as pool:
            assert [await cycle(pool) for _ in range(2)][1] == 2
            assert children[0].cancelled()

    asyncio.run(main())
    factory.assert_whole()


@with_eager_tasks
def test_a_cancellation_before_a_hooks_second_step_keeps_its_message(factory):
    async def reset(_):
        tasks.append(asyncio.current_task())
        await asyncio.Event().wait()

    async def main():
        async with AsyncPool(**factory.hooks, reset=reset) as pool:
            releasing = (await pool.acquire()).release()
            tasks[0].cancel("by which a cancel scope knows its own")
            await releasing

    tasks = []
    asyncio.run(main())
    (failure,) = factory.told("hook_failure")
    assert failure.error.args == ("by which a cancel scope knows its own",)


def test_cancelling_every_task_spares_a_reset_that_begins_afterwards(factory):
    async def reset(resource):
        if resource.number == 2:
            await asyncio.sleep(0.001)

    async def main():
        async with AsyncPool(**factory.hooks, reset=reset) as pool:
            quick, slow = await pool.acquire(), await pool.acquire()
            await quick.release()
            for task in asyncio.all_tasks() - {asyncio.current_task()}:
                task.cancel()
            await slow.release()
            assert pool.stats().idle == 2

    asyncio.run(main())


def test_hooks_may_wait_for_one_future(factory):
    async def reset(_):
        await shared[0]

    async def main():
        async with AsyncPool(**factory.hooks, reset=reset) as pool:
            shared.append(asyncio.get_running_loop().create_future())
            releases = [lease.release() for lease in [await pool.acquire() for _ in range(3)]]
            asyncio.get_running_loop().call_later(0.01, shared[0].set_result, None)
            await asyncio.gather(shared[0], *releases)
            assert pool.stats().idle == 3

    shared = []
    asyncio.run(main())


def test_a_hung_validate_does_not_hold_its_caller(factory):
    async def validate(_):
        if is_hung:
            await asyncio.Event().wait()

    async def main():
        nonlocal is_hung
        pool = AsyncPool(**factory.hooks, validate=validate, validate_after=0, max_size=1)
        await cycle(pool)
        is_hung = True
        with pytest.raises(millpond.AcquireTimeoutError):
            await pool.acquire(timeout=0.02)
        assert [row.state for row in pool.snapshot()] == ["validating"]

    is_hung = False
    asyncio.run(main())


def test_a_long_run_of_failed_validations_does_not_nest(factory):
    async def main():
        options = {"validate": lambda it: it.number > stale, "validate_after": 0, "max_size": 600}
        async with AsyncPool(**factory.hooks, **options) as pool:
            for lease in await asyncio.gather(*[pool.acquire() for _ in range(600)]):
                await lease.release()
            nonlocal stale
            stale = 600
            assert await cycle(pool) > 600

    stale = 0
    asyncio.run(main())
    assert {event.error for event in factory.told("hook_failure")} == {None}


@on_the_loans_path
def test_a_hook_may_close_its_pool_in_its_first_step(hook):
    async def close(_):
        reports.append(await pool.close(timeout=None))

    async def main():
        with suppress(millpond.PoolClosedError):
            await (await pool.acquire()).release()
        await until(lambda: pool.stats().destroyed == 1)

    pool, reports = AsyncPool(object, None, **{hook: close}, validate_after=0), []
    asyncio.run(main())
    assert reports[0].outstanding == 1


@pytest.mark.parametrize("error", [LookupError, GeneratorExit])
def test_an_async_listener_is_awaited(caplog, error):
    kinds = []

    async def listen(event):
        kinds.append(event.kind)
        raise error

    async def main():
        async with AsyncPool(object, None, on_event=listen) as pool:
            await pool.open()
        await until(lambda: kinds == ["create", "destroy"])

    asyncio.run(main())
    assert caplog.text.count("on_event failed") == 2


@pytest.mark.parametrize("closes", [True, False])
def test_an_async_listener_hears_the_last_events(closes):
    heard = []

    async def listen(event):
        for _ in range(20):
            await asyncio.sleep(0)
        heard.append(event.kind)

    pool = AsyncPool(object, None, on_event=listen)

    async def main():
        await (await pool.acquire()).release()
        if closes:
            await pool.close()
            assert heard == ["create", "destroy"]

    asyncio.run(main())
    assert heard[-1:] == ["destroy"]


def test_a_listener_that_has_not_begun_as_the_loop_ends_still_runs():
    heard = []

    async def listen(event):
        heard.append(event.kind)

    pool = AsyncPool(object, None, on_event=listen)

    async def main():
        await (await pool.acquire()).discard()

    asyncio.run(main())
    assert heard == ["create", "destroy"]
