"""One blocking interface over `Pool` and `AsyncPool`, so that a test is written once for both."""

import asyncio
import inspect
import threading
import time
from concurrent.futures import Future

import millpond

PATIENCE = 10


def eventually(condition, describe=lambda: "the condition never held"):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, describe()
        time.sleep(0.002)


async def until(condition):
    async def poll():
        while not condition():
            await asyncio.sleep(0.001)

    await asyncio.wait_for(poll(), PATIENCE)


def in_thread(function, *args, **kwargs):
    future = Future()

    def run():
        try:
            future.set_result(function(*args, **kwargs))
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


class Threads:
    Pool = millpond.Pool
    singleton = millpond
    Interruption = KeyboardInterrupt

    def start(self, function, *args, **kwargs):
        """Calls `function` on a thread or task of its own."""
        return in_thread(function, *args, **kwargs)

    def call(self, function, *args, **kwargs):
        return function(*args, **kwargs)

    def scope(self, pool, body=lambda resource: resource, **options):
        with pool.borrow(**options) as resource:
            return body(resource)

    def after(self, is_ready, then):
        """For a hook to return: `then()`, once `is_ready()`, whatever tries to stop it."""
        while not is_ready():
            time.sleep(0.002)
        return then()

    def stop(self):
        pass


class Tasks:
    Pool = millpond.AsyncPool
    singleton = millpond.aio
    Interruption = asyncio.CancelledError

    def __init__(self):
        started = Future()

        async def main():
            self.loop, self.stopped = asyncio.get_running_loop(), asyncio.Event()
            self.loop.set_exception_handler(lambda _, context: self.unhandled.append(context))
            started.set_result(None)
            await self.stopped.wait()

        self.unhandled = []
        self.ended = in_thread(asyncio.run, main())
        started.result()

    def start(self, function, *args, **kwargs):
        future = Future()

        async def run():
            try:
                result = function(*args, **kwargs)
                future.set_result(await result if inspect.isawaitable(result) else result)
            except BaseException as error:
                future.set_exception(error)

        asyncio.run_coroutine_threadsafe(run(), self.loop)
        return future

    def call(self, function, *args, **kwargs):
        return self.start(function, *args, **kwargs).result(3 * PATIENCE)

    def scope(self, pool, body=lambda resource: resource, **options):
        async def run():
            async with pool.borrow(**options) as resource:
                return body(resource)

        return self.call(run)

    async def after(self, is_ready, then):
        while not is_ready():
            try:
                await asyncio.sleep(0.002)
            except asyncio.CancelledError:
                if self.stopped.is_set():
                    raise
        return then()

    def stop(self):
        self.loop.call_soon_threadsafe(self.stopped.set)
        self.ended.result(PATIENCE)
        assert self.unhandled == []
