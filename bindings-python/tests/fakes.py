"""A factory that keeps count, and a way to run a program in a fresh interpreter."""

import itertools
import subprocess
import sys
import textwrap


class Resource:
    def __init__(self, number):
        self.number = number


class Factory:
    def __init__(self):
        self.numbers = itertools.count(1)
        self.made, self.destroyed, self.events = [], [], []
        self.hooks = {"create": self.create, "destroy": self.destroy, "on_event": self.note}

    def create(self):
        resource = Resource(next(self.numbers))
        self.made.append(resource.number)
        return resource

    def destroy(self, resource):
        self.destroyed.append(resource.number)

    def note(self, event):
        self.events.append(event)

    def told(self, kind):
        return [event for event in self.events if event.kind == kind]

    def assert_whole(self):
        assert sorted(self.destroyed) == sorted(self.made)


def raiser(error):
    def hook(*_):
        raise error

    return hook


def here():
    """The caller's `file:line`."""
    frame = sys._getframe(1)
    return f"{frame.f_code.co_filename}:{frame.f_lineno}"


def run_program(source, *args, cwd=None):
    """Gives the output of a program, which must succeed and leave nothing on stderr."""
    command = [sys.executable, "-W", "ignore::DeprecationWarning", "-c", textwrap.dedent(source)]
    done = subprocess.run([*command, *args], capture_output=True, text=True, timeout=90, cwd=cwd)
    assert (done.returncode, done.stderr) == (0, ""), done.stderr
    return done.stdout
