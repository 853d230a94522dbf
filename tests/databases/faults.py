"""The faults that a pool meets on a bad day. Each is played on a contender, and gives measurements.

`make` builds the contender, given its size and timeout. All need the servers of `run.py`.
"""

import os
import random
import re
import signal
import threading
import time
from concurrent.futures import Future, wait
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from unittest.mock import patch

from proxy import tell

SIZE = 5
SHORT_TIMEOUT = 0.3


def control(*commands):
    return tell(int(os.environ["MILLPOND_CONTROL_PORT"]), *commands)


def in_background(function, *arguments):
    """On a daemon thread, since some pools never let their callers go."""
    future = Future()

    def run():
        try:
            future.set_result(function(*arguments))
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


@contextmanager
def playing(pool):
    try:
        yield pool
    finally:
        control("start", "drop", "pass")
        wait([in_background(pool.close)], timeout=2)


def fill(pool):
    """Proves that all of the pool's capacity works at once."""
    loans = []
    try:
        for _ in range(pool.size):
            loans.append(pool.acquire())
            pool.echo(loans[-1], 1)
    finally:
        for loan in loans:
            pool.release(loan)


def story(error):
    """What a traceback would say of the error and its causes."""
    if error is None:
        return ""
    earlier = error.__cause__ or (None if error.__suppress_context__ else error.__context__)
    return f"{type(error).__name__}: {error}\n{story(earlier)}"


def milliseconds(seconds):
    return f"{seconds * 1000:,.0f} ms"


@dataclass
class Restart:
    dead: int = 0
    unserved: int = 0

    def __str__(self):
        return f"lent {self.dead} dead" + (f", {self.unserved} got none" if self.unserved else "")


def restart(make):
    with playing(make(SIZE, 10)) as pool:
        fill(pool)
        control("restart")
        result = Restart()
        for _ in range(SIZE):
            try:
                loan = pool.acquire()
            except Exception:
                result.unserved += 1
                continue
            result.dead += bool(in_background(pool.echo, loan, 1).exception())
            pool.release(loan)
        return result


@dataclass
class Outage:
    late: float | None
    attempts: int

    def __str__(self):
        back = "not back" if self.late is None else f"back in {milliseconds(self.late)}"
        return f"{back}, {self.attempts} connects"


def outage(make, seconds=8):
    served, finished = threading.Event(), threading.Event()

    def load():
        while not finished.wait(0.02):
            began = time.monotonic()
            with suppress(Exception):
                pool.ask()
                if time.monotonic() > max(began, restarted):
                    served.set()

    restarted = float("inf")
    with playing(make(SIZE, 1)) as pool:
        fill(pool)
        callers = [in_background(load) for _ in range(SIZE)]
        time.sleep(0.1)
        control("attempts", "stop")
        time.sleep(seconds)
        attempts = int(control("attempts"))
        control("start")
        restarted = time.monotonic()
        late = time.monotonic() - restarted if served.wait(20) else None
        finished.set()
        wait(callers, timeout=3)
        return Outage(late, attempts)


@dataclass
class Refused:
    attempts: int
    cause_shown: bool

    def __str__(self):
        return f"{self.attempts} connects, cause {'shown' if self.cause_shown else 'hidden'}"


def refused(make):
    control("refuse", "attempts")
    with playing(make(SIZE, 1)) as pool:
        callers = [in_background(pool.ask) for _ in range(20)]
        time.sleep(1)
        attempts = int(control("attempts"))
        cause = re.compile(
            "ConnectionResetError|closed the connection|connection_lost|connection failed"
        )
        errors = [caller.exception(10) for caller in callers]
        return Refused(attempts, all(cause.search(story(error)) for error in errors))


@dataclass
class Hang:
    patience: float
    returned: float | None
    lent_hung: bool
    recovered: float | None

    def __str__(self):
        if self.returned is None:
            caller = f"blocks over {self.patience} s"
        else:
            caller = (
                "lends a hung one" if self.lent_hung else f"ends at {milliseconds(self.returned)}"
            )
        if self.recovered is None:
            return f"{caller}, capacity lost over {self.patience} s"
        return f"{caller}, capacity back in {self.recovered:.1f} s"


def hang(pool, patience):
    """The network is a black hole. It heals, but the connections caught in it stay hung."""

    def call():
        try:
            return pool.acquire(), time.monotonic() - began
        except Exception:
            return None, time.monotonic() - began

    def use(loan):
        try:
            pool.echo(loan, 1)
        finally:
            pool.release(loan)

    def recover():
        while time.monotonic() < began + patience:
            with suppress(Exception):
                fill(pool)
                return time.monotonic() - began
            time.sleep(0.02)
        return None

    began = time.monotonic()
    callers = [in_background(call) for _ in range(pool.size)]
    loans = [done.result()[0] for done in wait(callers, timeout=min(patience, 3)).done]
    for loan in filter(None, loans):
        in_background(use, loan)
    control("strand", "pass")
    recovery = in_background(recover)
    wait([recovery, *callers], timeout=began + patience - time.monotonic())
    ended = all(caller.done() for caller in callers)
    return Hang(
        patience,
        returned=max(caller.result()[1] for caller in callers) if ended else None,
        lent_hung=any(loans),
        recovered=recovery.result() if recovery.done() else None,
    )


def connect_hangs(make, patience=40):
    control("blackhole")
    with playing(make(SIZE, SHORT_TIMEOUT)) as pool:
        return hang(pool, patience)


def validation_hangs(make, patience=40):
    with playing(make(SIZE, SHORT_TIMEOUT)) as pool:
        fill_eventually(pool)
        time.sleep(0.7)
        control("blackhole")
        return hang(pool, patience)


def fill_eventually(pool):
    """On a busy machine, connecting may take longer than a short timeout."""
    for _ in range(30):
        with suppress(Exception):
            return fill(pool)
    return fill(pool)


@dataclass
class SecondRelease:
    lent_twice: bool

    def __str__(self):
        return "lent to two at once" if self.lent_twice else "changes nothing"


def second_release(make):
    with playing(make(1, SHORT_TIMEOUT)) as pool:
        fill_eventually(pool)
        first = pool.acquire()
        pool.release(first)
        holder = pool.acquire()
        with suppress(Exception):
            pool.release(first)
        lent_twice = in_background(pool.acquire).exception() is None
        with suppress(Exception):
            pool.release(holder)
        return SecondRelease(lent_twice)


@dataclass
class Fork:
    right: int
    wrong: int
    parent_works: bool

    def __str__(self):
        return f"{self.wrong} wrong rows, {200 - self.right - self.wrong} failed or hung"


def fork(make, patience=10):
    def child(numbers):
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(patience)
        for number in numbers:
            with suppress(Exception):
                os.write(verdicts, b"+" if pool.ask(number) == number else b"-")

    with playing(make(SIZE, 5)) as pool:
        fill(pool)
        reader, verdicts = os.pipe()
        children = []
        for numbers in (range(100), range(100, 200)):
            if (pid := os.fork()) == 0:
                try:
                    child(numbers)
                finally:
                    os._exit(0)
            children.append(pid)
        os.close(verdicts)
        with open(reader, "rb") as pipe:
            said = pipe.read()
        for pid in children:
            os.waitpid(pid, 0)
        parent = in_background(fill, pool)
        works = bool(wait([parent], timeout=patience).done) and not parent.exception()
        return Fork(said.count(b"+"), said.count(b"-"), works)


@dataclass
class Forgotten:
    site_named: bool

    def __str__(self):
        return "names the borrow site" if self.site_named else "no site"


def forgotten_release(make):
    with playing(make(1, SHORT_TIMEOUT)) as pool:
        fill_eventually(pool)
        forgotten = pool.acquire()
        error = in_background(pool.acquire).exception()
        pool.release(forgotten)
        return Forgotten(bool(re.search(r"contenders\.py:\d+", str(error))))


@dataclass
class Overload:
    timely_share: float
    #: Of the requests that were served, however few a busy machine managed.
    share_of_served: float

    def __str__(self):
        return f"{self.timely_share:.0%} of capacity answers in time"


def overload(make, seconds=5):
    """Each query takes 50 ms. The count begins once the queue has had time to grow."""

    def request():
        asked = time.monotonic()
        pool.request("select pg_sleep(0.05)::text")
        if counts_from <= time.monotonic() < ends:
            in_time.append(time.monotonic() - asked <= 1)

    in_time, capacity, arrivals = [], SIZE / 0.05, random.Random(1)
    with playing(make(SIZE, 1)) as pool:
        fill_eventually(pool)
        due = time.monotonic()
        counts_from, ends = due + 3, due + 3 + seconds
        callers = []
        while (due := due + arrivals.expovariate(2 * capacity)) < ends:
            time.sleep(max(0, due - time.monotonic()))
            callers.append(in_background(request))
        wait(callers, timeout=3)
        return Overload(sum(in_time) / seconds / capacity, sum(in_time) / max(len(in_time), 1))


@dataclass
class Served:
    served: int
    requests: int

    def __str__(self):
        return f"{self.served} of {self.requests} served"


def succeeds(pool, sql):
    return in_background(pool.request, sql).exception() is None


def connection_limit(make, seconds=1.5):
    def work():
        return sum(succeeds(pool, f"select pg_sleep({seconds})::text") for _ in range(3))

    role = f"limited_{time.monotonic_ns()}"
    control(f"sql create role {role} login connection limit 2")
    with patch.dict(os.environ, PGUSER=role), playing(make(SIZE, 30)) as pool:
        return Served(sum(it.result() for it in [in_background(work) for _ in range(4)]), 12)


@dataclass
class WrongPassword:
    logins: int
    seconds: float
    cause_shown: bool

    def __str__(self):
        cause = "shown" if self.cause_shown else "hidden"
        logins = f"{self.logins} login{'s' * (self.logins != 1)}"
        return f"fails in {milliseconds(self.seconds)}, {logins}, cause {cause}"


def wrong_password(make, quiet=5):
    control("attempts")
    login = {"PGUSER": "guarded", "PGPASSWORD": "wrong", "PGSSLMODE": "disable"}
    with patch.dict(os.environ, login), playing(make(SIZE, 2)) as pool:
        began = time.monotonic()
        error = in_background(pool.ask).exception()
        seconds = time.monotonic() - began
        time.sleep(quiet)
        is_shown = "password authentication failed" in story(error)
        return WrongPassword(int(control("attempts")), seconds, is_shown)


@dataclass
class ForgetfulNat:
    outcome: str
    seconds: float

    def __str__(self):
        return f"{self.outcome} {self.seconds:.1f} s"


def forgetful_nat(make, patience=10):
    with playing(make(SIZE, 2)) as pool:
        fill_eventually(pool)
        time.sleep(0.7)
        control("strand")
        began = time.monotonic()
        if not wait([request := in_background(pool.ask)], timeout=patience).done:
            return ForgetfulNat("hangs over", patience)
        outcome = "fails in" if request.exception() else "served in"
        return ForgetfulNat(outcome, time.monotonic() - began)


def demoted_primary(make):
    read_only = "default_transaction_read_only"
    control("sql create sequence if not exists orders")
    with playing(make(SIZE, 5)) as pool:
        fill(pool)
        try:
            # Only new sessions take a role's settings.
            control(f"sql alter role postgres set {read_only} = off")
            control(f"sql alter system set {read_only} = on", "sql select pg_reload_conf()")
            time.sleep(0.2)
            return Served(sum(succeeds(pool, "select nextval('orders')") for _ in range(20)), 20)
        finally:
            control(f"sql alter system reset {read_only}", "sql select pg_reload_conf()")
            control(f"sql alter role postgres reset {read_only}")


QUICK = [restart, outage, refused, second_release, fork, forgotten_release, overload]
HANGS = [connect_hangs, validation_hangs]
SLOW = [connection_limit, wrong_password, forgetful_nat, demoted_primary]
