"""Looking at, waiting for and shutting a socket that a driver owns."""

import select
import socket
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial


def input_probe(fileno: int) -> Callable[[], object]:
    """A call that is truthy while the socket has something to read, its end included."""
    if sys.platform == "win32":
        return partial(wait_for, fileno, 0, False)
    # gevent's own poll sleeps for a millisecond at least.
    monkey = sys.modules.get("gevent.monkey")
    poller = monkey.get_original("select", "poll")() if monkey else select.poll()
    poller.register(fileno, select.POLLIN)
    return partial(poller.poll, 0)


def wait_for(fileno: int, timeout: float | None, is_sending: bool) -> bool:
    if sys.platform == "win32":
        return any(select.select([fileno], [fileno] * is_sending, [], timeout))
    poller = select.poll()
    poller.register(fileno, select.POLLIN | select.POLLOUT * is_sending)
    return bool(poller.poll(None if timeout is None else min(timeout * 1000, 2**31 - 1)))


def shut_down(fileno: int) -> None:
    """Wakes whoever waits on a socket. It takes no new descriptor, since none may be free."""
    with suppress(OSError):
        borrowed = socket.socket(fileno=fileno)
        try:
            borrowed.shutdown(socket.SHUT_RDWR)
        finally:
            borrowed.detach()
