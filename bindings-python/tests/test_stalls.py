"""A hook is not charged for time in which its process or its loop stood still."""

import asyncio
import os
import signal
import subprocess
import sys
import time

import pytest

import millpond

TIMEOUT, STALL = 1, 1.3

STOPS_ITSELF = f"""
import os, signal, time, millpond

def validate(resource):
    os.kill(os.getpid(), signal.SIGSTOP)
    time.sleep(0.05)
    return True

hooks = dict(create=object, destroy=id, validate=validate)
with millpond.Pool(**hooks, max_size=1, validate_after=0, hook_timeout={TIMEOUT}) as pool:
    with pool.borrow():
        print(pool.stats().created)
"""


@pytest.mark.skipif(sys.platform == "win32", reason="there is no SIGSTOP")
def test_a_stopped_process_loses_no_resource():
    with subprocess.Popen([sys.executable, "-c", STOPS_ITSELF], stdout=subprocess.PIPE) as child:
        try:
            os.waitpid(child.pid, os.WUNTRACED)
            time.sleep(STALL)
            child.send_signal(signal.SIGCONT)
            assert child.communicate(timeout=10)[0] == b"1\n"
        finally:
            child.kill()


@pytest.mark.parametrize("hook", ["create", "validate", "reset", "finish_reset"])
def test_a_blocked_loop_loses_no_resource(hook):
    async def main():
        began, unblocked, events = [], asyncio.Event(), []

        async def healthy(*_):
            began.append(hook)
            await unblocked.wait()
            await asyncio.sleep(0.05)
            return object() if hook == "create" else True

        async def use():
            async with pool.borrow():
                await asyncio.sleep(0.01)

        hooks = {"create": object, "destroy": id, hook: healthy}
        if hook == "finish_reset":
            hooks["reset"] = lambda _: millpond.DEFERRED
        limits = {"max_size": 4, "hook_timeout": TIMEOUT, "create_timeout": TIMEOUT}
        pool = millpond.AsyncPool(**hooks, **limits, validate_after=0, on_event=events.append)
        users = asyncio.gather(*(use() for _ in range(4)))
        while len(began) < 4:
            await asyncio.sleep(0.001)
        time.sleep(STALL)
        unblocked.set()
        await users
        await asyncio.gather(*(use() for _ in range(4)))
        assert [event.kind for event in events] == ["create"] * 4
        await pool.close()

    asyncio.run(main())
