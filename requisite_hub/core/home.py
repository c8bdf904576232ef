"""Whom users' code acts as: the caller of the call that it is part of, the one that it names, or the hub's own user."""

import contextvars
import weakref
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from requisite_hub._runtime import portal, workers
from requisite_hub.core.context import LOCAL, NOBODY, CallContext
from requisite_hub.core.profiles import narrowed
from requisite_hub.core.steps import Steps
from requisite_hub.errors import ConfigError

if TYPE_CHECKING:
    from requisite_hub.core.runs import Run

ENCLOSING = contextvars.ContextVar[CallContext | None]("enclosing", default=None)
"""The call or run that the code in progress is part of."""
_OUR_MODULES = ("requisite_hub.", "requisite_hub_servers.")
_open_to_others = weakref.WeakSet["Home"]()
"""The open hubs that have run users' code for other callers."""


class Home:
    """A hub, as `CallContext.home` holds it."""

    def __init__(self, deps: Any, runner: Callable[[], Any]) -> None:
        self.deps = deps
        """What the application gave as `Hub(deps=)`."""
        self.runner = runner
        self.is_default = False
        """It stands in for whichever hub something that has none would have run on."""
        self.made_here = contextvars.ContextVar("made_here", default=False)
        """True in the code that made the hub, and wherever that code's context is carried."""
        self._worked_for_others = False

    def inside(self, context: CallContext, code: object) -> "Inside":
        return Inside(context, code)

    def note_work_for_another(self) -> None:
        self._worked_for_others = True
        _open_to_others.add(self)

    def close(self) -> None:
        _open_to_others.discard(self)

    def check_owner(self) -> None:
        """Raises `ConfigError` unless code that is part of no call, and names nobody, is the hub's own user.

        Nothing shows who put a job in a pool or queue. So once users' code has run for another caller, a worker is
        nobody, whenever it began and whatever is running now.
        """
        if self.is_default and _open_to_others:
            in_doubt = not all(home.made_here.get() for home in list(_open_to_others))
        else:
            in_doubt = self._worked_for_others and not self.made_here.get()
        if in_doubt and workers.is_worker(portal.users_thread()):
            raise ConfigError(
                "This thread does not say whom it works for, and the hub has other callers, whose work it may have "
                "been handed. In a tool, node or hook, hand over context.bind(function). For the application's own "
                "work, use hub.as_owner() or hub.as_caller(name) in place of the hub."
            )


class Inside:
    """Surrounds a call of `code`, so that the runs and calls which it starts are part of `context`."""

    __slots__ = ("_context", "_token")

    def __init__(self, context: CallContext | None, code: object = None) -> None:
        self._context = context
        if context and context.caller.id != LOCAL.id and context.home and not _is_ours(code):
            context.home.note_work_for_another()

    def __enter__(self) -> None:
        self._token = ENCLOSING.set(self._context)

    def __exit__(self, *_: object) -> None:
        ENCLOSING.reset(self._token)


def _is_ours(code: object) -> bool:
    return (getattr(code, "__module__", None) or "").startswith(_OUR_MODULES)


async def call_inside(context: CallContext | None, function: Callable[..., Any], /, *args: Any) -> Any:
    """Calls a user's function as `portal.call_user` does, as a part of `context`."""
    with Inside(context):
        return await portal.call_user(function, *args)


def run_around(context: CallContext) -> "Run | None":
    """Returns the call's run. Of one that has ended, only its rules and budget are left, as a plain run."""
    run: Run | None = context.run
    if run is None or not run.ledger.is_over:
        return run
    if (
        run.hooks
        or run.callbacks
        or context.profile.parts
        or any(ledger.budget_usd is not None for ledger in run.ledger.outward())
    ):
        return replace(run, steps=Steps(), ledger=run.ledger.afterwards(), report=lambda _: None)
    return None


def inherited(own: CallContext, runner: object, *, named: bool = False) -> CallContext:
    """Returns the context for something that Python code starts on `runner`, where `own` is what it is bound to.

    Inside a tool, node or hook that is the enclosing call's, unless the code has `named` another caller.
    """
    outer = ENCLOSING.get()
    if outer is None:
        if own.home and not named:
            own.home.check_owner()
        return own
    context = outer.but(scope=None, call_id=None, direct=False, restartable=False, pinned=None, relay=None)
    context.needs_approval = True  # Whoever approved the enclosing call has not seen this one.
    if outer.run and outer.run.ledger.is_over:  # Work that a tool left going in the background.
        context = context.but(run=run_around(outer), host=NOBODY, progress=None, granted=None)
        context.approver = outer.run.callbacks
    if named and own.caller.id != outer.caller.id:
        context.caller = own.caller
        context.profile = own.profile
    elif own.profile.name not in (None, outer.profile.name):
        is_same_hub = outer.home is not None and outer.home.runner() is runner
        if named or not is_same_hub:  # The hub's default profile is not for its other callers.
            context.profile = narrowed(outer.profile, own.profile)
    return context
