"""A stand-in for a leased resource, for code that expects to `close()` what it is given."""

from __future__ import annotations

import weakref
from collections.abc import Awaitable, Callable
from inspect import iscoroutine, isfunction, isroutine
from typing import Any

from ._errors import StaleLeaseError
from ._native import AsyncLease, Lease

AnyLease = Lease[Any] | AsyncLease[Any]

SPECIAL_METHODS = (
    *("__enter__", "__exit__", "__aenter__", "__aexit__", "__call__", "__bool__", "__len__"),
    *("__iter__", "__next__", "__aiter__", "__anext__", "__reversed__", "__contains__"),
    *("__getitem__", "__setitem__", "__delitem__"),
)
"""Python looks these up on the type, so a proxy's class has the ones that its resource's has."""


class Proxy:
    __slots__ = ("__weakref__", "_millpond_lease")
    _millpond_lease: AnyLease

    def close(self) -> object:
        """Releases the lease."""
        return self._millpond_lease.release()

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
    if getattr(proxy, "closed", None) is True:
        proxy._millpond_lease.discard()


async def exit_later(proxy: Proxy, pending: Awaitable[object]) -> object:
    try:
        return await pending
    finally:
        discard_if_closed(proxy)


def exit_method(name: str) -> Callable[..., Any]:
    """Ends a `with` block as the resource does, which may commit, and may close."""

    def method(self: Proxy, /, *exc_info: object) -> Any:
        try:
            resource = self._millpond_lease.resource
        except StaleLeaseError:
            return self.close()
        own = getattr(type(resource), name)
        # Given the proxy as `self`, its `self.close()` releases. C code and `super()` refuse one.
        if isfunction(own) and own.__closure__ is None:
            return own(self, *exc_info)
        result = own(resource, *exc_info)
        if iscoroutine(result):
            return exit_later(self, result)
        discard_if_closed(self)
        return result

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


def make_proxy(lease: AnyLease) -> Proxy:
    kind = type(lease.resource)
    proxy = (_classes.get(kind) or _classes.setdefault(kind, class_for(kind)))()
    object.__setattr__(proxy, "_millpond_lease", lease)
    return proxy
