"""Remembers which server each session has written to, so that its later calls find what it left there."""

import weakref
from collections import OrderedDict

from requisite_hub.core.context import CallContext
from requisite_hub.core.notices import session_or_run

_CALLERS = 100_000


class Homes:
    """For each session, the server of each sticky group. Without a session it goes by the run, or else the caller."""

    def __init__(self) -> None:
        self._of_sessions: dict[int, dict[str, str]] = {}
        self._of_callers: OrderedDict[str, dict[str, str]] = OrderedDict()

    def find(self, group: str, context: CallContext) -> str | None:
        session = session_or_run(context)
        homes = self._of_callers.get(context.caller.id) if session is None else self._of_sessions.get(id(session))
        return homes.get(group) if homes else None

    def settle(self, group: str, context: CallContext, home: str | None) -> None:
        """Keep the session at `home`. With None, it is free again."""
        if (session := session_or_run(context)) is not None:
            if id(session) not in self._of_sessions:
                weakref.finalize(session, self._of_sessions.pop, id(session), None)
            homes = self._of_sessions.setdefault(id(session), {})
        else:
            homes = self._of_callers.setdefault(context.caller.id, {})
            self._of_callers.move_to_end(context.caller.id)
            if len(self._of_callers) > _CALLERS:
                self._of_callers.popitem(last=False)
        if home is None:
            homes.pop(group, None)
        else:
            homes[group] = home
