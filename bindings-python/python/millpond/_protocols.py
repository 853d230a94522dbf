"""What code that uses a pool may rely on, so that a test can stand in for one.

The modules `millpond` and `millpond.aio` fit these too.
"""

from __future__ import annotations

from collections.abc import Awaitable
from contextlib import AbstractAsyncContextManager, AbstractContextManager
from typing import Protocol, TypeVar, runtime_checkable

from ._options import Timeout
from ._records import CloseReport, ResourceInfo, Stats

T_co = TypeVar("T_co", covariant=True)


class _Lease(Protocol[T_co]):
    @property
    def resource(self) -> T_co: ...
    def proxy(self) -> T_co: ...


@runtime_checkable
class LeaseProtocol(_Lease[T_co], Protocol[T_co]):
    """The interface of `Lease`."""

    def release(self) -> None: ...
    def discard(self) -> None: ...


@runtime_checkable
class AsyncLeaseProtocol(_Lease[T_co], Protocol[T_co]):
    """The interface of `AsyncLease`."""

    def release(self) -> Awaitable[None]: ...
    def discard(self) -> Awaitable[None]: ...


class _Pool(Protocol):
    def stats(self) -> Stats: ...
    def snapshot(self) -> list[ResourceInfo]: ...
    def resize(self, max_size: int | None = None, min_size: int | None = None) -> None: ...
    def retire_all(self) -> None: ...


@runtime_checkable
class PoolProtocol(_Pool, Protocol[T_co]):
    """The interface of `Pool`."""

    def open(self, timeout: Timeout = ...) -> None: ...
    def borrow(
        self, timeout: Timeout = ..., *, priority: int = 0
    ) -> AbstractContextManager[T_co]: ...
    def acquire(self, timeout: Timeout = ..., *, priority: int = 0) -> LeaseProtocol[T_co]: ...
    def try_acquire(self) -> LeaseProtocol[T_co] | None: ...
    def close(self, timeout: Timeout = ...) -> CloseReport: ...


@runtime_checkable
class AsyncPoolProtocol(_Pool, Protocol[T_co]):
    """The interface of `AsyncPool`."""

    def open(self, timeout: Timeout = ...) -> Awaitable[None]: ...
    def borrow(
        self, timeout: Timeout = ..., *, priority: int = 0
    ) -> AbstractAsyncContextManager[T_co]: ...
    def acquire(
        self, timeout: Timeout = ..., *, priority: int = 0
    ) -> Awaitable[AsyncLeaseProtocol[T_co]]: ...
    def try_acquire(self) -> AsyncLeaseProtocol[T_co] | None: ...
    def close(self, timeout: Timeout = ...) -> Awaitable[CloseReport]: ...
