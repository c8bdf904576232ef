"""How users' code that the hub has called finds its way back to that hub, and to the call that it is part of."""

import contextvars
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from requisite_hub.core.context import LOCAL, NOBODY, CallContext
from requisite_hub.core.profiles import narrowed


@dataclass(frozen=True, eq=False)
class Home:
    """A hub, as `CallContext.home` holds it."""

    deps: Any
    """What the application gave as `Hub(deps=)`."""
    runner: Callable[[], Any]


ENCLOSING = contextvars.ContextVar[CallContext | None]("enclosing", default=None)
"""The call or run that the code in progress is part of."""


def inherited(own: CallContext, runner: object) -> CallContext:
    """Returns the context for something that Python code starts on `runner`, where `own` is what it is bound to.

    Inside a tool, node or hook that is the enclosing call's, unless the code has named another caller.
    """
    outer = ENCLOSING.get()
    if outer is None:
        return own
    context = outer.but(scope=None, call_id=None, direct=False, restartable=False, pinned=None, relay=None)
    context.needs_approval = True  # Whoever approved the enclosing call has not seen this one.
    if outer.run and outer.run.ledger.is_over:  # Work that a tool left going in the background.
        context = context.but(run=None, host=NOBODY, progress=None, approver=None, granted=None)
    if own.caller is not LOCAL and own.caller.id != outer.caller.id:
        context.caller = own.caller
        context.profile = own.profile
    elif own.profile.name not in (None, outer.profile.name):
        is_same_hub = outer.home is not None and outer.home.runner() is runner
        if own.caller is not LOCAL or not is_same_hub:  # The hub's default profile is not for its other callers.
            context.profile = narrowed(outer.profile, own.profile)
    return context
