"""Pools of database connections, with their hooks ready-made. Start at `pool`."""

from .adapters.dbapi import Driver, async_hooks, async_pool, hooks, pool, register, unwrap

__all__ = ["Driver", "async_hooks", "async_pool", "hooks", "pool", "register", "unwrap"]
