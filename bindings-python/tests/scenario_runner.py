"""Plays the steps that tests/scenarios/README.md defines."""

import operator
import re
import threading
import time
from collections import Counter

import pytest
from apis import PATIENCE, eventually

import millpond

ERRORS = {
    "timeout": millpond.AcquireTimeoutError,
    "queue_full": millpond.QueueFullError,
    "unavailable": millpond.UnavailableError,
    "closed": millpond.PoolClosedError,
}
COMPARISONS = {"=": operator.eq, "<=": operator.le, ">=": operator.ge}
COUNTERS = re.compile(r"(calls|event)\..+|live|peak_live|peak_creating")


def steps_of(line):
    if line.startswith("repeat "):
        _, times, rest = line.split(maxsplit=2)
        lines = [rest.replace("$", str(turn + 1)) for turn in range(int(times))]
        return [step for line in lines for step in steps_of(line)]
    step, _, rest = (part.strip() for part in line.partition(";"))
    return [step, *steps_of(rest)] if rest else [step]


def scenarios_in(path):
    scenarios = {}
    for line in path.read_text().splitlines():
        if line.startswith("scenario "):
            steps = scenarios[line.removeprefix("scenario ")] = []
        elif line.strip() and not line.startswith("#"):
            steps += steps_of(line.strip())
    return scenarios


def keywords(pairs):
    options = {}
    for key, text in pairs.items():
        value = None if text == "none" else int(text) if re.fullmatch(r"-?\d+", text) else text
        in_seconds = key.endswith("_ms") and value is not None
        options[key.removesuffix("_ms")] = value / 1000 if in_seconds else value
    return options


class ScriptedFactory:
    def __init__(self, api):
        self.api, self.lock = api, threading.Lock()
        self.scripts = {"create": ["ok"], "destroy": ["ok"]}
        self.counts, self.lifts = Counter(), 0
        self.held, self.destroyed, self.violations = set(), set(), []

    def hook(self, name):
        def run(resource=None):
            with self.lock:
                script, lifts = self.scripts[name], self.lifts
                behaviour = script.pop(0) if len(script) > 1 else script[0]
                resource = self.begin(name, resource)
            ends_at = time.monotonic() + 0.05
            is_ready = {
                "slow": lambda: time.monotonic() >= ends_at,
                "hang": lambda: self.lifts > lifts,
            }.get(behaviour)
            if is_ready is None:
                return self.end(name, behaviour, resource)
            return self.api.after(is_ready, lambda: self.end(name, behaviour, resource))

        return run

    def begin(self, name, resource):
        counts = self.counts
        counts[f"calls.{name}"] += 1
        if name == "create":
            for gauge in ("live", "creating"):
                counts[gauge] += 1
                counts[f"peak_{gauge}"] = max(counts[f"peak_{gauge}"], counts[gauge])
            return counts["calls.create"]
        if name == "destroy":
            if resource in self.held | self.destroyed:
                self.violations.append(f"destroyed {resource} while held, or twice")
            self.destroyed.add(resource)
        return resource

    def end(self, name, behaviour, resource):
        assert behaviour in ("ok", "fail", "permanent", "refuse", "slow", "hang")
        with self.lock:
            self.counts["creating"] -= name == "create"
            made_nothing = name == "create" and behaviour in ("fail", "permanent")
            self.counts["live"] -= name == "destroy" or made_nothing
        if behaviour == "permanent":
            raise millpond.PermanentError(RuntimeError("boom"))
        if behaviour == "fail":
            raise RuntimeError("boom")
        if name == "create":
            return resource
        return (behaviour == "refuse") == (name == "is_broken")

    def on_event(self, event):
        with self.lock:
            self.counts[f"event.{event.kind}"] += 1
            self.counts[f"event.{event.kind}.{event.reason or event.hook}"] += 1

    def hold(self, number, resource=None, above=0):
        with self.lock:
            assert number not in self.held | self.destroyed
            self.held.add(number)
        assert number > int(above)
        assert resource is None or number == int(resource)


class Runner:
    def __init__(self, api):
        self.api, self.factory = api, ScriptedFactory(api)
        self.calls, self.leases, self.numbers = {}, {}, {}

    def play(self, step):
        verb, *words = step.split()
        if verb in ("check", "await"):
            return getattr(self, f"do_{verb}")(*words)
        pairs = dict(word.split("=", 1) for word in words if "=" in word)
        return getattr(self, f"do_{verb}")(*[word for word in words if "=" not in word], **pairs)

    def do_hook(self, name, *behaviours):
        self.factory.scripts[name] = list(behaviours)

    def do_pool(self, **options):
        hooks = {name: self.factory.hook(name) for name in self.factory.scripts}
        hooks["keep_on"] = LookupError if "reset" in hooks else None
        self.pool = self.api.Pool(**hooks, on_event=self.factory.on_event, **keywords(options))

    def do_start(self, caller, **options):
        self.calls[caller] = self.api.start(self.pool.acquire, **keywords(options))

    def keep(self, caller, lease, **expected):
        self.leases[caller], self.numbers[caller] = lease, lease.resource
        self.factory.hold(lease.resource, **expected)

    def do_got(self, caller, **expected):
        self.keep(caller, self.calls.pop(caller).result(PATIENCE), **expected)

    def do_acquire(self, caller, resource=None, above=0, **options):
        lease = self.api.call(self.pool.acquire, **keywords(options))
        self.keep(caller, lease, resource=resource, above=above)

    def expect_failure(self, call, kind, says="", cause=None):
        error = call.exception(PATIENCE)
        assert isinstance(error, ERRORS[kind])
        assert says.replace("+", " ") in str(error)
        assert cause is None or cause.replace("+", " ") in str(error.__cause__)

    def do_failed(self, caller, kind, **expected):
        self.expect_failure(self.calls.pop(caller), kind, **expected)

    def do_try(self, caller, resource):
        lease = self.api.call(self.pool.try_acquire)
        assert (lease is None) == (resource == "none")
        if lease is not None:
            self.keep(caller, lease, resource=resource)

    def let_go(self, caller):
        self.factory.held.discard(self.numbers.pop(caller, None))
        return self.leases[caller]

    def do_release(self, caller):
        self.api.call(self.let_go(caller).release)

    def do_discard(self, caller):
        self.api.call(self.let_go(caller).discard)

    def do_start_release(self, caller):
        self.api.start(self.let_go(caller).release)

    def do_scope(self, ending, resource):
        error = {"clean": None, "error": LookupError, "interrupted": self.api.Interruption}[ending]

        def body(number):
            self.factory.hold(number, resource)
            self.factory.held.discard(number)
            if error is not None:
                raise error

        if error is None:
            self.api.scope(self.pool, body)
        else:
            with pytest.raises(error):
                self.api.scope(self.pool, body)

    def do_open(self, kind, **expected):
        call = self.api.start(self.pool.open)
        if kind == "ok":
            call.result(PATIENCE)
        else:
            self.expect_failure(call, kind, **expected)

    def do_resize(self, size):
        self.api.call(self.pool.resize, int(size))

    def do_retire_all(self):
        self.api.call(self.pool.retire_all)

    def do_start_close(self, caller, **options):
        self.calls[caller] = self.api.start(self.pool.close, **keywords(options))

    def do_closed(self, caller, outstanding):
        assert self.calls.pop(caller).result(PATIENCE).outstanding == int(outstanding)

    def unmet(self, conditions):
        stats, unmet = self.pool.stats(), []
        for condition in conditions:
            name, sign, bound = re.split("([<>]?=)", condition)
            value = self.factory.counts[name] if COUNTERS.fullmatch(name) else getattr(stats, name)
            if not COMPARISONS[sign](value, int(bound)):
                unmet.append(f"{condition}, but it is {value}")
        return unmet

    def do_check(self, *conditions):
        assert self.unmet(conditions) == []

    def do_await(self, *conditions):
        eventually(lambda: not self.unmet(conditions), lambda: self.unmet(conditions))

    def do_sleep(self, millis):
        time.sleep(int(millis) / 1000)

    def do_lift(self):
        with self.factory.lock:
            self.factory.lifts += 1

    def mend(self):
        for name in self.factory.scripts:
            self.do_hook(name, "ok")
        self.do_lift()

    def acquire_once_available(self):
        leases = []

        def attempt():
            call = self.api.start(self.pool.acquire)
            if not isinstance(call.exception(PATIENCE), millpond.UnavailableError):
                leases.append(call.result())
            return leases

        eventually(attempt)
        return leases[0]

    def release_all(self):
        for caller in list(self.numbers):
            self.do_release(caller)

    def check_whole(self):
        self.mend()
        self.release_all()
        self.do_await("in_use=0", "waiting=0", "stuck=0")
        if not self.pool.closed:
            for caller in range(self.pool.stats().max_size):
                self.keep(caller, self.acquire_once_available())
            self.release_all()
        assert self.api.call(self.pool.close, timeout=PATIENCE).outstanding == 0
        self.do_check("live=0")
        assert self.factory.violations == []
