"""The arguments of a database pool: our hooks, with the user's own run as well."""

from contextlib import suppress
from inspect import isawaitable, iscoroutine, iscoroutinefunction
from typing import Any

from millpond import ConfigError
from millpond._hooks import as_predicate

from ._driver import driver_for
from ._pooled import Pooled, watched
from ._settings import Settings, carried_out, resolved

_USERS_HOOKS = ("destroy", "validate", "reset", "is_broken", "keep_on", "abort")
_USE_ASYNC_POOL = "is asynchronous; use millpond.dbapi.async_pool"


def pool_arguments(connect: Any, options: dict[str, Any], is_async: bool) -> dict[str, Any]:
    # A sqlite3 connection is callable.
    if not callable(connect) or hasattr(type(connect), "cursor"):
        raise ConfigError(
            f"connect must be a function that makes a connection, not {type(connect).__name__};"
            " for example: lambda: psycopg.connect(dsn)"
        )
    options["keep_on"] = as_predicate(options.get("keep_on"))
    for name, value in (options | {"connect": connect}).items():
        if name in ("create", "finish_reset", "lend", "revoke", "close_in_child"):
            raise ConfigError(f"{name} is not an option here: the adapter has its own")
        if name in _USERS_HOOKS and not (value is None or callable(value)):
            raise ConfigError(f"{name} must be a function or None, not {type(value).__name__}")
        if iscoroutinefunction(value) and not is_async:
            raise ConfigError(f"{name} {_USE_ASYNC_POOL}")
    setup, resets_session = options.pop("setup", None), options.pop("reset_session", True)
    settings = Settings(connect, setup, resets_session, is_async)
    pings = options.get("validate", True) is not None
    own = (options.pop(it, None) for it in _USERS_HOOKS)
    destroy, validate, reset, is_broken, keep_on, abort = own

    async def own_validate(it: Pooled) -> Any:
        answer = await resolved(validate(it.driver.given))
        await resolved(it.driver.roll_back())
        return answer

    async def own_reset(it: Pooled) -> Any:
        it.driver.note_call("reset", ())
        # After a rollback, so that it cannot commit half of a borrower's work.
        await resolved(it.driver.roll_back())
        return await resolved(reset(it.driver.given)) is not False and await resolved(it.reset())

    def keeps(error: BaseException, it: Pooled) -> Any:
        is_wanted = keep_on is None or isinstance(error, GeneratorExit)
        return it.is_in_step() and (is_wanted or keep_on(error, it.driver.given))

    hooks: dict[str, Any] = {
        name: getattr(Pooled, name)
        for name in ("lend", "revoke", "reset", "is_broken", "close_in_child")
    }
    hooks["keep_on"] = keeps
    hooks["create"] = lambda: carried_out(_create(settings), is_async)
    hooks["destroy"] = lambda it: carried_out(it.destroy(destroy), is_async)
    hooks["finish_reset"] = lambda it, timeout: it.driver.finish_reset(timeout)
    # An asyncio hook is cancelled, and so needs no abort of ours.
    hooks["abort"] = lambda it: (is_async or it.abort(), abort and abort(it.driver.given))[1]
    hooks["validate"] = (lambda it: it.driver.ping()) if pings else None
    if validate:
        hooks["validate"] = lambda it: carried_out(own_validate(it), is_async)
    if reset:
        hooks["reset"] = lambda it: carried_out(own_reset(it), is_async)
    if is_broken:
        hooks["is_broken"] = lambda it: it.is_broken() or is_broken(it.driver.given)
    return hooks | options


async def _create(settings: Settings) -> Pooled:
    def connect() -> Any:
        made = settings.connect()
        if isawaitable(made) if settings.is_async else not iscoroutine(made):
            return made
        with suppress(Exception):
            made.close()
        advice = "is not asynchronous; use millpond.dbapi.pool"
        raise ConfigError(f"connect {advice if settings.is_async else _USE_ASYNC_POOL}")

    given, statements = await watched(settings, connect)
    owner = given
    try:
        if (kind := driver_for(given)).is_async != settings.is_async or not hasattr(given, "close"):
            whose = " of psycopg, asyncpg or a registered driver" if settings.is_async else ""
            raise ConfigError(
                f"connect must return a connection{whose}, not {type(given).__name__}"
            )
        pooled = Pooled(owner := kind(given, settings), statements)
        await pooled.open()
    except BaseException:
        with suppress(Exception):
            await resolved(owner.close())
        raise
    return pooled
