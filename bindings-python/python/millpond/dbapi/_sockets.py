"""Looking at, and shutting, a socket that a driver owns."""

import select
import socket
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial


def input_probe(fileno: int) -> Callable[[], object]:
    """A call that is truthy while the socket has something to read, its end included."""
    if sys.platform == "win32":
        return lambda: select.select([fileno], [], [], 0)[0]
    # gevent's own poll sleeps for a millisecond at least.
    monkey = sys.modules.get("gevent.monkey")
    poller = monkey.get_original("select", "poll")() if monkey else select.poll()
    poller.register(fileno, select.POLLIN)
    return partial(poller.poll, 0)


def shut_down(fileno: Callable[[], int | None]) -> None:
    """Wakes whoever waits on a socket. `fileno` gives None once the driver has closed it."""
    if (number := fileno()) is None:
        return
    with suppress(OSError), socket.socket(fileno=socket.dup(number)) as twin:
        # Had the driver closed it meanwhile, the number could be a stranger's by now.
        if fileno() == number:
            twin.shutdown(socket.SHUT_RDWR)
