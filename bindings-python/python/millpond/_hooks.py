"""Separates a pool's hooks from its other options, and checks them."""

from __future__ import annotations

from collections.abc import Callable, Coroutine, Mapping
from inspect import iscoroutinefunction
from operator import methodcaller
from typing import Any

from ._errors import AwaitableHookError, ConfigError
from ._native import bad_hook

Hooks = dict[str, Callable[..., Any]]

NEVER_AWAITED = ("is_broken", "lend", "revoke")
AWAITED = ("create", "destroy", "validate", "reset", "finish_reset", "abort", "on_event")

roll_back = methodcaller("rollback")
"""The default `reset`."""


def split_settings(settings: Mapping[str, Any], is_async: bool) -> tuple[Hooks, dict[str, Any]]:
    """The hooks that are given, and the options, which are for the engine to check."""
    options = dict(settings)
    hooks: Hooks = {}
    for name in (*AWAITED, *NEVER_AWAITED):
        hook = options.pop(name, roll_back if name == "reset" else None)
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
    """The default `reset` applies only to a resource that has a `rollback` method."""
    if hooks.get("reset") is not roll_back:
        return "reset" in hooks
    try:
        return callable(getattr(resource, "rollback", None))
    except Exception:
        # The resource exists, and must reach the pool to be destroyed.
        return False


def close_unawaited(awaitable: object) -> None:
    """Keeps a coroutine that will not be awaited from warning about it."""
    if isinstance(awaitable, Coroutine):
        awaitable.close()


def refuse_awaitable(name: str, awaitable: object = None) -> AwaitableHookError:
    close_unawaited(awaitable)
    advice = "it must answer at once" if name in NEVER_AWAITED else "use AsyncPool or millpond.aio"
    return AwaitableHookError(f"{name} gives an awaitable, which cannot be awaited here; {advice}")
