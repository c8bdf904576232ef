"""How users' code that the hub has called finds its way back to that hub, and to the call that it is part of."""

import contextvars
import threading
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from requisite_hub._runtime import portal, workers
from requisite_hub.core.context import LOCAL, NOBODY, CallContext
from requisite_hub.core.profiles import narrowed
from requisite_hub.errors import ConfigError


@dataclass(frozen=True, eq=False)
class Home:
    """A hub, as `CallContext.home` holds it."""

    deps: Any
    """What the application gave as `Hub(deps=)`."""
    runner: Callable[[], Any]


ENCLOSING = contextvars.ContextVar[CallContext | None]("enclosing", default=None)
"""The call or run that the code in progress is part of."""
_working_for_others: set["Inside"] = set()
_begun_meanwhile = weakref.WeakSet[threading.Thread]()
"""Threads that began while a function of another caller ran, and so may be work that it left going."""


class Inside:
    """Surrounds a call of a user's function, so that the runs and calls which it starts are part of `context`."""

    __slots__ = ("_context", "_threads", "_token")

    def __init__(self, context: CallContext | None) -> None:
        self._context = context

    def __enter__(self) -> None:
        self._token = ENCLOSING.set(self._context)
        if self._context and self._context.caller is not LOCAL:
            self._threads = threading.enumerate()
            _working_for_others.add(self)

    def __exit__(self, *_: object) -> None:
        if self in _working_for_others:
            if (threads := threading.enumerate()) != self._threads:
                _begun_meanwhile.update(set(threads).difference(self._threads))
            _working_for_others.discard(self)
        ENCLOSING.reset(self._token)


async def call_inside(context: CallContext | None, function: Callable[..., Any], /, *args: Any) -> Any:
    """Calls a user's function as `portal.call_user` does, as a part of `context`."""
    with Inside(context):
        return await portal.call_user(function, *args)


def _refuse_a_stray() -> None:
    """A thread that a tool starts has lost the tool's caller, and would have all the rights of the hub's own user."""
    thread = portal.users_thread()
    if thread is None or thread == threading.main_thread().ident:
        return
    began_meanwhile = any(each.ident == thread and each in _begun_meanwhile for each in threading.enumerate())
    if (_working_for_others or began_meanwhile) and workers.is_bare_worker(thread):
        raise ConfigError(
            "This comes from a thread that does not say whom it works for, and that another caller's function may "
            "have started, so it was not made as the hub's own user. In a tool, node or hook, give the thread "
            "context.bind(function). Elsewhere, use hub.as_caller(name), or give it contextvars.copy_context().run."
        )


def inherited(own: CallContext, runner: object) -> CallContext:
    """Returns the context for something that Python code starts on `runner`, where `own` is what it is bound to.

    Inside a tool, node or hook that is the enclosing call's, unless the code has named another caller.
    """
    outer = ENCLOSING.get()
    if outer is None:
        if (_working_for_others or _begun_meanwhile) and own.caller is LOCAL:
            _refuse_a_stray()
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
