"""What a borrower is lent: a stand-in for the connection, which ends with the loan."""

import types
from collections.abc import Callable
from functools import lru_cache
from inspect import getattr_static, iscoroutinefunction
from operator import attrgetter
from typing import Any, TypeVar
from weakref import ref

from millpond import StaleLeaseError
from millpond._native import Gate

from ._driver import Driver

T = TypeVar("T")
# For functions that make classes. It is bounded, since a program may make its own without end.
remembered: Callable[[T], T] = lru_cache(maxsize=256)  # type: ignore[assignment]

_SPECIAL_METHODS = ("__enter__", "__exit__", "__aenter__", "__aexit__", "__iter__", "__next__")
_CURSOR_MAKERS = ("cursor", "execute", "executemany", "executescript", "blobopen", "lobject")


class Ended:
    """Takes the connection's place in a handle whose loan is over."""

    def __getattr__(self, *_: object) -> Any:
        raise StaleLeaseError("this connection's loan has ended; borrow another")

    __setattr__ = __getattr__

    def __repr__(self) -> str:
        return "a connection that has been returned"


class Loan(Gate):
    __slots__ = ("__dict__", "driver")  # Most loans then need no dictionary.
    driver: Driver
    cursors: "set[ref[Handle]] | None" = None
    is_spoiled = False
    #: A call failed, and may have left its reply unread.
    is_in_doubt = False

    def note_error(self, error: BaseException) -> None:
        if not isinstance(error, StopIteration):  # which only ends a cursor's rows
            self.is_in_doubt |= self.driver.leaves_doubt(error)
            self.driver.note_error(error)


class Handle:
    _millpond_target: Any
    _millpond_loan: Loan
    #: The connection's handle, if this is a cursor's.
    _millpond_parent: Any = None

    def __repr__(self) -> str:
        return f"<loan of {self._millpond_target!r}>"

    def __reduce__(self) -> str:
        raise TypeError("a pooled connection cannot be copied or pickled")


class Forwarder(Handle):
    def __getattr__(self, name: str) -> Any:
        value, driver = getattr(self._millpond_target, name), self._millpond_loan.driver
        is_method = isinstance(value, types.MethodType | types.BuiltinMethodType)
        if is_method and name not in driver.attributes:
            return types.MethodType(_forwarding(name, iscoroutinefunction(value)), self)
        is_connection = value is driver.connection or value is driver.given
        return (self._millpond_parent or self) if is_connection else value

    def __setattr__(self, name: str, value: object) -> None:
        setattr(self._millpond_target, name, value)


def unwrap(handle: T) -> T:
    """The driver's own object, for C code that accepts no stand-in. Do not keep it."""
    if not isinstance(handle, Handle):
        return handle
    with handle._millpond_loan:
        handle._millpond_loan.driver.note_call("unwrap", ())
        return handle._millpond_target  # type: ignore[no-any-return]


def guarded(function: Callable[..., Any], is_async: bool = False, closes: bool = False) -> Any:
    """A method that works only during the loan. One that `closes` does nothing after it."""

    def method(handle: Any, /, *args: Any, **kwargs: Any) -> Any:
        if not (closes and handle._millpond_loan.is_shut):
            with handle._millpond_loan:
                return function(handle, *args, **kwargs)

    async def async_method(handle: Any, /, *args: Any, **kwargs: Any) -> Any:
        if not (closes and handle._millpond_loan.is_shut):
            with handle._millpond_loan:
                return await function(handle, *args, **kwargs)

    return async_method if is_async else method


def cursor_handle(parent: Handle, cursor: Any) -> Handle:
    loan, handle = parent._millpond_loan, forwarder_class(type(cursor), cursor.__class__, Driver)()
    vars(handle).update(_millpond_target=cursor, _millpond_loan=loan, _millpond_parent=parent)
    # A `WeakSet` has a callback in Python, where a signal handler's exception would be lost.
    loan.cursors = loan.cursors or set()
    loan.cursors.add(ref(handle, loan.cursors.discard))
    return handle  # type: ignore[no-any-return]


def _forwarding(name: str, is_async: bool) -> Any:
    """Calls the target's own method, and hides any way to the connection that it gives."""

    def call(handle: Handle, /, *args: Any, **kwargs: Any) -> Any:
        loan, target = handle._millpond_loan, handle._millpond_target
        loan.is_spoiled |= name in loan.driver.lasting_methods
        loan.driver.note_call(name, args)
        result = getattr(target, name)(*map(unwrap, args), **kwargs)
        if result is target:
            return handle
        is_cursor = name in _CURSOR_MAKERS and not handle._millpond_parent
        is_cursor = is_cursor and type(result).__module__ != "builtins"
        return cursor_handle(handle, result) if is_cursor else result

    return guarded(call, is_async, closes=name == "close")


@remembered
def forwarder_class(kind: Any, shown: Any, driver: Any) -> Any:
    """Suits any object, since it calls the target's own methods."""
    members: dict[str, Any] = {"__class__": property(lambda _: shown)}
    for name in dir(kind):
        found = getattr_static(kind, name, None)
        is_method = isinstance(found, types.FunctionType | types.MethodDescriptorType)
        if name in _SPECIAL_METHODS or (is_method and not name.startswith("__")):
            members[name] = _forwarding(name, iscoroutinefunction(found))
    # The name is for the error of C code that accepts only the real class.
    name = f"pooled {shown.__name__} (see millpond.dbapi.unwrap)"
    return type(name, (Forwarder,), members | driver.handle_members)


def _shared(slot: str) -> property:
    def assign(handle: Handle, value: object) -> None:
        setattr(handle._millpond_target, slot, value)

    return property(attrgetter(f"_millpond_target.{slot}"), assign)


@remembered
def twin_classes(kind: Any, driver: Any) -> tuple[Any, Any]:
    """A subclass that shares a connection's state, and what it becomes when the loan ends. The
    driver's own code runs on it, so the cursors and transactions that it makes hold the handle."""
    slots = (it for base in kind.__mro__ for it in vars(base).get("__slots__", ()))
    members: dict[str, Any] = {it: _shared(it) for it in slots if not it.startswith("__")}
    for name in (*driver.io_methods, "close"):
        members[name] = guarded(it := getattr(kind, name), iscoroutinefunction(it), name == "close")
    for name in driver.lasting_methods:
        members[name] = _forwarding(name, iscoroutinefunction(getattr(kind, name)))
    members |= {"__init__": object.__init__, "__slots__": ("_millpond_target", "_millpond_loan")}
    members["__del__"] = bool  # The connection is not the handle's to close.
    lent = type(kind.__name__, (Handle, kind), members | driver.handle_members)
    return lent, type(kind.__name__, (lent, Forwarder), {"__slots__": ()})
