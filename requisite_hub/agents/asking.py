"""An agent's callbacks to a person: approval of a call, and answers to a tool's questions."""

from collections.abc import Callable
from typing import Any

from requisite_hub._runtime import portal
from requisite_hub._runtime.codec import Json
from requisite_hub._runtime.redaction import log
from requisite_hub.core.context import Approval, Decision, Verdict
from requisite_hub.core.questions import StandInHost

Approver = Callable[[Approval], Any]
Asker = Callable[[str, Json], Any]


def approver(callback: Approver, outer: Approver | None) -> Approver:
    """A callback that returns None leaves it to whoever the enclosing run asks, such as a durable run's store."""

    async def approve(approval: Approval) -> Verdict | None:
        try:
            verdict = await portal.call_user(callback, approval)
        except (Exception, SystemExit):
            log.exception("The approval callback failed, so the call is denied")
            return False
        if verdict is None and outer:
            verdict = await outer(approval)
        return None if verdict is None else Decision.of(verdict)

    return approve


class CallbackHost(StandInHost):
    """Stands in for a host in a run that has none."""

    def __init__(self, callback: Asker) -> None:
        self._callback = callback

    async def fill_in(self, message: str, schema: Json) -> Json:
        try:
            content = await portal.call_user(self._callback, message, schema)
        except (Exception, SystemExit):
            log.exception("The ask callback failed")
            return {"action": "cancel"}
        return {"action": "accept", "content": content} if isinstance(content, dict) else {"action": "decline"}
