"""Every kind of trouble at once, for `SOAK_SECONDS`."""

import gc
import os
import random
import sys
import threading
import time
from contextlib import suppress

from apis import PATIENCE, eventually, in_thread

import millpond

SECONDS = float(os.environ.get("SOAK_SECONDS", "2"))
LARGEST = 8


class Resource:
    def __init__(self):
        self.pid, self.lock, self.is_destroyed = os.getpid(), threading.Lock(), False


class Soak:
    def __init__(self, api):
        self.api, self.is_calm, self.live, self.violations = api, False, set(), set()
        self.pool = api.Pool(
            create=lambda: self.misbehave(self.create),
            destroy=self.destroy,
            validate=lambda _: self.misbehave(lambda: True),
            reset=lambda _: self.misbehave(lambda: True),
            is_broken=lambda _: not self.is_calm and random.random() < 0.01,
            on_event=id,
            max_size=LARGEST,
            min_size=1,
            max_lifetime=0.5,
            idle_timeout=0.1,
            validate_after=0.03,
            create_timeout=0.05,
            hook_timeout=0.05,
        )

    def require(self, condition, promise):
        if not condition:
            self.violations.add(promise)

    def misbehave(self, then):
        luck = 1 if self.is_calm else random.random()
        if luck < 0.02:
            raise OSError("scripted")
        ends_at = time.monotonic() + (0.08 if luck < 0.022 else 0.002 if luck < 0.05 else 0)
        return self.api.after(lambda: time.monotonic() >= ends_at, then)

    def create(self):
        self.live.add(resource := Resource())
        self.require(len(self.live) <= 2 * LARGEST, "the cap holds")
        return resource

    def destroy(self, resource):
        self.require(not (resource.is_destroyed or resource.lock.locked()), "destroyed once, free")
        resource.is_destroyed = True
        self.live.discard(resource)
        return self.misbehave(lambda: None)

    def use(self, resource):
        self.require(resource.lock.acquire(False) and not resource.is_destroyed, "one holder")
        time.sleep(random.choice([0, 0, 0.001]))
        resource.lock.release()

    def scope(self, resource):
        self.use(resource)
        if random.random() < 0.05:
            raise random.choice([LookupError, self.api.Interruption])

    def borrow(self):
        api, luck, timeout = self.api, random.random(), random.choice([0, 0.002, 0.1])
        if luck < 0.5:
            api.scope(self.pool, self.scope, timeout=timeout, priority=random.randrange(2))
        elif luck < 0.6 and api.Pool is millpond.AsyncPool:
            api.call(self.cancel_a_caller)
        elif lease := api.call(self.pool.try_acquire if luck < 0.7 else self.pool.acquire):
            self.use(lease.resource)
            api.call(lease.discard if random.random() < 0.03 else lease.release)
            api.call(lease.release)

    def cancel_a_caller(self):
        async def caller():
            async with self.pool.borrow():
                pass

        loop = self.api.loop
        loop.call_later(random.random() / 1000, loop.create_task(caller()).cancel)

    def operate(self):
        self.api.call(self.pool.resize, random.randint(1, LARGEST))
        if random.random() < 0.2:
            self.api.call(self.pool.retire_all)
        if random.random() < 0.2:
            self.fork()
        time.sleep(0.05)

    def fork(self):
        if (pid := os.fork()) == 0:
            try:
                self.is_calm, self.api = True, type(self.api)()
                is_own = self.api.scope(self.pool, timeout=PATIENCE).pid == os.getpid()
                os._exit(0 if is_own else 1)
            finally:
                os._exit(2)
        self.require(os.waitpid(pid, 0)[1] == 0, "a child has resources of its own")

    def run(self, seconds):
        """Returns the memory in use afterwards, in blocks."""

        def repeat(action):
            while time.monotonic() < ends_at:
                with suppress(millpond.PoolError, LookupError, self.api.Interruption):
                    action()

        ends_at = time.monotonic() + seconds
        for caller in [in_thread(repeat, it) for it in [self.operate, *[self.borrow] * 10]]:
            caller.result(seconds + 6 * PATIENCE)
        gc.collect()
        return sys.getallocatedblocks()


def test_soak(api):
    threads, soak = threading.active_count(), Soak(api)
    warm, later = soak.run(SECONDS / 8), soak.run(SECONDS * 3 / 8)
    soak.is_calm = True
    print(f"\n{soak.pool.stats()}\nmemory blocks: {warm}, then {later}")
    assert api.call(soak.pool.close, PATIENCE).outstanding == 0
    assert (soak.violations, soak.live, soak.pool.stats().leaks) == (set(), set(), 0)
    assert soak.pool.stats().acquired > 0
    assert later - warm < 3000
    eventually(lambda: threading.active_count() <= threads)
