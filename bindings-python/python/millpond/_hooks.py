"""Separates a pool's hooks from its other options, and checks them."""

from __future__ import annotations

import sys
from collections.abc import Callable, Coroutine, Mapping
from inspect import iscoroutinefunction
from operator import methodcaller
from typing import Any

from ._errors import AwaitableHookError, ConfigError
from ._native import bad_hook

Hooks = dict[str, Callable[..., Any]]

NEVER_AWAITED = ("is_broken", "keep_on", "lend", "revoke", "close_in_child")
AWAITED = ("create", "destroy", "validate", "reset", "finish_reset", "abort", "on_event")

roll_back = methodcaller("rollback")
"""The default `reset`."""


def is_dbapi(resource: object) -> bool:
    """It goes by the type, since a client for remote calls claims to have every method."""
    try:
        within = getattr(
            getattr(resource, "rollback", None), "__self__", None
        )  # if it is a wrapper
        methods = ("commit", "rollback", "cursor")
        return any(all(hasattr(type(it), name) for name in methods) for it in (resource, within))
    except Exception:
        # The resource exists, and must reach the pool to be destroyed.
        return False


def ask_dbapi_driver(error: BaseException, resource: object) -> bool:
    """The default `keep_on`, in a pool that has a `reset` to end the failed transaction."""
    if sys.is_finalizing() or not is_dbapi(resource):
        return False
    from .adapters.dbapi._driver import driver_for  # The adapters import this package.

    driver = driver_for(resource)
    return driver.is_in_step(driver.find_in(resource), error)


def as_predicate(keep_on: Any) -> Any:
    """`keep_on` may be an exception class, or a tuple or list of them."""
    if not isinstance(keep_on, type | tuple | list):
        return keep_on
    classes = (keep_on,) if isinstance(keep_on, type) else tuple(keep_on)
    for it in classes:
        if not (isinstance(it, type) and issubclass(it, Exception | GeneratorExit)):
            raise ConfigError(
                "each class in keep_on must derive from Exception, or be GeneratorExit; "
                "a cancellation always discards"
            )
    return lambda error, _resource: isinstance(error, classes)


def split_settings(settings: Mapping[str, Any], is_async: bool) -> tuple[Hooks, dict[str, Any]]:
    """The hooks that are given, and the options, which are for the engine to check."""
    options = {"reset": roll_back, **settings}
    default = None if options["reset"] is None else ask_dbapi_driver
    options["keep_on"] = as_predicate(options.get("keep_on", default))
    hooks: Hooks = {}
    for name in (*AWAITED, *NEVER_AWAITED):
        hook = options.pop(name, None)
        if hook is None and name != "create":
            continue
        if not callable(hook):
            raise bad_hook(name, hook)
        if iscoroutinefunction(hook) and (name in NEVER_AWAITED or not is_async):
            raise refuse_awaitable(name)
        hooks[name] = hook
    if "revoke" in hooks and "lend" not in hooks:
        raise ConfigError("revoke ends what lend began, so it needs a lend hook")
    return hooks, options


def has_reset(hooks: Hooks, resource: object) -> bool:
    return is_dbapi(resource) if hooks.get("reset") is roll_back else "reset" in hooks


def close_unawaited(awaitable: object) -> None:
    """Keeps a coroutine that will not be awaited from warning about it."""
    if isinstance(awaitable, Coroutine):
        awaitable.close()


def refuse_awaitable(name: str, awaitable: object = None) -> AwaitableHookError:
    close_unawaited(awaitable)
    advice = "it must answer at once" if name in NEVER_AWAITED else "use AsyncPool or millpond.aio"
    return AwaitableHookError(f"{name} gives an awaitable, which cannot be awaited here; {advice}")
