"""What a borrower is lent: a stand-in for the connection and its cursors, which ends with the loan."""

import types
from collections.abc import Callable
from functools import lru_cache
from inspect import getattr_static, iscoroutinefunction
from operator import attrgetter
from typing import Any, TypeVar
from weakref import WeakSet

from millpond import StaleLeaseError

from ._driver import Driver

T = TypeVar("T")

_SPECIAL_METHODS = ("__enter__", "__exit__", "__aenter__", "__aexit__", "__iter__", "__next__")
_CURSOR_MAKERS = ("cursor", "execute", "executemany", "executescript", "blobopen", "lobject")


class Ended:
    """Takes the connection's place in a handle whose loan is over."""

    def __getattr__(self, *_: object) -> Any:
        raise StaleLeaseError("this connection's loan has ended; borrow another")

    __setattr__ = refuse = __getattr__


class Loan:
    """Entered for each call. A call is listed before it reads `is_over`, and the pool sets that
    before it reads `calls`, so one of the two always sees the other."""

    cursors: "WeakSet[Handle] | None" = None
    is_over = is_spoiled = False

    def __init__(self, driver: Driver) -> None:
        self.driver = driver
        self.calls: list[None] = []

    def __enter__(self) -> None:
        self.calls.append(None)
        if self.is_over:
            self.calls.pop()
            Ended().refuse()

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        if error is not None:
            self.driver.note_error(error)
        self.calls.pop()


class Handle:
    _millpond_target: Any
    _millpond_loan: Loan
    #: The connection's handle, if this is a cursor's.
    _millpond_parent: Any

    def __init__(self, target: Any, loan: Loan, parent: "Handle | None" = None) -> None:
        vars(self).update(_millpond_target=target, _millpond_loan=loan, _millpond_parent=parent)

    def __getattr__(self, name: str) -> Any:
        value, driver = getattr(self._millpond_target, name), self._millpond_loan.driver
        is_method = isinstance(value, types.MethodType | types.BuiltinMethodType)
        if is_method and name not in driver.attributes:
            return types.MethodType(_forwarding(name, iscoroutinefunction(value)), self)
        is_connection = value is driver.connection or value is driver.given
        return (self._millpond_parent or self) if is_connection else value

    def __setattr__(self, name: str, value: object) -> None:
        setattr(self._millpond_target, name, value)

    def __repr__(self) -> str:
        return f"<loan of {self._millpond_target!r}>"

    def __reduce__(self) -> str:
        raise TypeError("a pooled connection cannot be copied or pickled")


def unwrap(handle: T) -> T:
    """The driver's own object, for C code that accepts no stand-in. Do not keep it."""
    if not isinstance(handle, Handle):
        return handle
    with handle._millpond_loan:
        return handle._millpond_target  # type: ignore[no-any-return]


def guarded(function: Callable[..., Any], is_async: bool = False, closes: bool = False) -> Any:
    """A method that works only during the loan. One that `closes` does nothing after it."""

    def method(handle: Any, /, *args: Any, **kwargs: Any) -> Any:
        if not (closes and handle._millpond_loan.is_over):
            with handle._millpond_loan:
                return function(handle, *args, **kwargs)

    async def async_method(handle: Any, /, *args: Any, **kwargs: Any) -> Any:
        if not (closes and handle._millpond_loan.is_over):
            with handle._millpond_loan:
                return await function(handle, *args, **kwargs)

    return async_method if is_async else method


def cursor_handle(parent: Handle, cursor: Any) -> Handle:
    loan = parent._millpond_loan
    handle = _forwarding_class(type(cursor), cursor.__class__, Driver)(cursor, loan, parent)
    loan.cursors = loan.cursors or WeakSet()
    loan.cursors.add(handle)
    return handle


def _forwarding(name: str, is_async: bool) -> Any:
    """Calls the target's own method, and hides any way to the connection that it gives."""

    def call(handle: Handle, /, *args: Any, **kwargs: Any) -> Any:
        loan, target = handle._millpond_loan, handle._millpond_target
        loan.is_spoiled |= name in loan.driver.lasting_methods
        result = getattr(target, name)(*map(unwrap, args), **kwargs)
        if result is target:
            return handle
        is_cursor = name in _CURSOR_MAKERS and type(result).__module__ != "builtins"
        return (
            cursor_handle(handle, result) if is_cursor and not handle._millpond_parent else result
        )

    return guarded(call, is_async, closes=name == "close")


@lru_cache(maxsize=256)
def _forwarding_class(kind: type, shown: type, driver: type[Driver]) -> type[Handle]:
    """Suits any object, since it calls the target's own methods."""
    members: dict[str, Any] = {"__class__": property(lambda _: shown)}
    for name in dir(kind):
        found = getattr_static(kind, name, None)
        is_method = isinstance(found, types.FunctionType | types.MethodDescriptorType)
        if name in _SPECIAL_METHODS or (is_method and not name.startswith("__")):
            members[name] = _forwarding(name, iscoroutinefunction(found))
    # The name is for the error of C code that accepts only the real class.
    name = f"pooled {shown.__name__} (see millpond.dbapi.unwrap)"
    return type(name, (Handle,), members | driver.handle_members)


@lru_cache(maxsize=256)
def _subclass(kind: type, driver: type[Driver], *state: str) -> type[Handle]:
    """The driver's code runs on this, with the target's `state`, so all that it makes holds the handle."""
    members: dict[str, Any] = {it: property(attrgetter(f"_millpond_target.{it}")) for it in state}
    for name in (*driver.io_methods, "close", *driver.lasting_methods):
        is_async = iscoroutinefunction(own := getattr(kind, name))
        is_lasting = name in driver.lasting_methods
        members[name] = (
            _forwarding(name, is_async) if is_lasting else guarded(own, is_async, name == "close")
        )
    members["__del__"] = bool  # The connection is not the handle's to close.
    return type(kind.__name__, (Handle, kind), members | driver.handle_members)


def handle_class(driver: Driver) -> type[Handle]:
    given = driver.given
    if not (driver.io_methods and given is driver.connection):
        return _forwarding_class(type(given), given.__class__, type(driver))
    slots = (it for base in type(given).__mro__ for it in vars(base).get("__slots__", ()))
    state = (it for it in (*getattr(given, "__dict__", ()), *slots) if not it.startswith("__"))
    return _subclass(type(given), type(driver), *state)
