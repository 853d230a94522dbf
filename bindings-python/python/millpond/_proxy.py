"""A stand-in for a leased resource, for code that expects to `close()` what it is given."""

from __future__ import annotations

import weakref
from collections.abc import Awaitable, Callable
from contextlib import suppress
from inspect import isawaitable, iscoroutine, isfunction, isroutine
from typing import Any, TypeVar, cast

from ._errors import StaleLeaseError
from ._protocols import AsyncLeaseProtocol, LeaseProtocol

T = TypeVar("T")

SPECIAL_METHODS = (
    *("__enter__", "__exit__", "__aenter__", "__aexit__", "__call__", "__bool__", "__len__"),
    *("__iter__", "__next__", "__aiter__", "__anext__", "__reversed__", "__contains__"),
    *("__getitem__", "__setitem__", "__delitem__"),
)
"""Python looks these up on the type, so a proxy's class has the ones that its resource's has."""


class Proxy:
    __slots__ = ("__weakref__", "_millpond_is_dirty", "_millpond_lease")
    _millpond_lease: LeaseProtocol[Any] | AsyncLeaseProtocol[Any]
    _millpond_is_dirty: bool

    def close(self) -> object:
        """Releases the lease, or discards it if a `with` block on this proxy has left it dirty."""
        lease = self._millpond_lease
        return lease.discard() if self._millpond_is_dirty else lease.release()

    def __getattr__(self, name: str) -> Any:
        resource = self._millpond_lease.resource
        value = getattr(resource, name)
        if isroutine(value) and getattr(value, "__self__", None) is resource:
            return lambda *args, **kwargs: forward(self, value, args, kwargs)
        return self if value is resource else value

    def __setattr__(self, name: str, value: object) -> None:
        setattr(self._millpond_lease.resource, name, value)

    def __delattr__(self, name: str) -> None:
        delattr(self._millpond_lease.resource, name)

    def __dir__(self) -> list[str]:
        return dir(self._millpond_lease.resource)

    def __reduce__(self) -> str:
        raise TypeError("a pooled resource cannot be copied or pickled")

    def __repr__(self) -> str:
        return f"<proxy of {self._millpond_lease!r}>"


def forward(proxy: Proxy, method: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    """Calls a method, even one that was looked up earlier, only while the lease is current."""
    resource = proxy._millpond_lease.resource
    result = method(*args, **kwargs)
    if result is resource:
        return proxy
    return forward_later(proxy, result) if iscoroutine(result) else result


async def forward_later(proxy: Proxy, pending: Awaitable[Any]) -> Any:
    resource = proxy._millpond_lease.resource
    result = await pending
    return proxy if result is resource else result


def special_method(name: str) -> Callable[..., Any]:
    def method(self: Proxy, /, *args: Any, **kwargs: Any) -> Any:
        return forward(self, getattr(self._millpond_lease.resource, name), args, kwargs)

    return method


def discard_if_closed(proxy: Proxy) -> None:
    with suppress(StaleLeaseError):
        if getattr(proxy, "closed", None) is True:
            proxy._millpond_lease.discard()


async def nothing() -> None:
    pass


async def exit_later(proxy: Proxy, pending: Awaitable[object]) -> object:
    try:
        return await pending
    finally:
        discard_if_closed(proxy)


def exit_method(name: str) -> Callable[..., Any]:
    """Ends a `with` block as the resource does, which may commit, and may close."""

    def method(self: Proxy, kind: object, error: BaseException | None, traceback: object, /) -> Any:
        try:
            resource = self._millpond_lease.resource
        except StaleLeaseError:
            return nothing() if name == "__aexit__" else None
        # Only a pool's own lease can ask `keep_on`.
        survives = getattr(self._millpond_lease, "_survives", None)
        if kind is not None and not self._millpond_is_dirty:
            object.__setattr__(
                self, "_millpond_is_dirty", True
            )  # even if the asking is interrupted
            object.__setattr__(self, "_millpond_is_dirty", not (survives and survives(error)))
        own = getattr(type(resource), name)
        # Given the proxy as `self`, its `self.close()` releases. C code and `super()` refuse one.
        target = self if isfunction(own) and own.__closure__ is None else resource
        if name == "__aexit__":
            return exit_later(self, own(target, kind, error, traceback))
        try:
            result = own(target, kind, error, traceback)
        finally:
            discard_if_closed(self)
        # `return self.close()` on an async lease gives an awaitable, which would swallow the error.
        return None if isawaitable(result) else result

    return method


_classes: weakref.WeakKeyDictionary[type, type[Proxy]] = weakref.WeakKeyDictionary()


def class_for(kind: type) -> type[Proxy]:
    members: dict[str, object] = {"__slots__": ()}
    for name in SPECIAL_METHODS:
        if any(vars(base).get(name) for base in kind.__mro__):
            members[name] = exit_method(name) if name.endswith("exit__") else special_method(name)
    if hasattr(kind, "aclose"):
        members["aclose"] = Proxy.close
    return type(f"{kind.__name__}Proxy", (Proxy,), members)


def proxy_for(lease: LeaseProtocol[T] | AsyncLeaseProtocol[T]) -> T:
    """What `lease.proxy()` gives, for a lease class of your own, such as a fake or a wrapper."""
    kind = type(lease.resource)
    proxy = (_classes.get(kind) or _classes.setdefault(kind, class_for(kind)))()
    object.__setattr__(proxy, "_millpond_lease", lease)
    object.__setattr__(proxy, "_millpond_is_dirty", False)
    return cast(T, proxy)
