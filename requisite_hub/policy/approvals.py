"""Asks a person before a call that the host has not approved. No tool leads here, so no model can answer."""

import asyncio
import secrets
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from requisite_hub._runtime import portal
from requisite_hub._runtime.codec import to_text
from requisite_hub._runtime.redaction import log
from requisite_hub.config.loading import Config
from requisite_hub.core.context import Approval, CallContext, Verdict
from requisite_hub.core.events import Events
from requisite_hub.errors import ProtocolError

_FOR_THE_RUN = {"type": "boolean", "title": "Also for the rest of this run", "default": False}


@dataclass(frozen=True)
class Waiting:
    id: str
    approval: Approval
    verdict: "asyncio.Future[Verdict]"


class Approvals:
    def __init__(
        self, events: Events, *, callback: Callable[[Approval], Any] | None, watched: Callable[[str], bool]
    ) -> None:
        self._events = events
        self.callback = callback
        self.watched = watched
        """Whether a person who may answer for this caller is looking at `waiting`, as on the dashboard."""
        self.waiting: dict[str, Waiting] = {}
        self.timeout = 3600.0

    def configure(self, config: Config) -> None:
        self.timeout = config.settings.limits.question_timeout

    async def granted(self, approval: Approval, context: CallContext) -> bool:
        if context.granted and approval.tool in context.granted:
            return True
        with context.pauses:
            verdict = await context.approver(approval) if context.approver else await self.ask(approval, context)
        if verdict == "run" and context.granted is not None:
            context.granted.add(approval.tool)
        approved = verdict is True or verdict == "run"
        self._events.emit(
            "approval", tool=approval.tool, caller=approval.caller, run=approval.run_id, approved=approved
        )
        return approved

    async def ask(self, approval: Approval, context: CallContext) -> Verdict | None:
        """None if there is nobody to ask, or they could not be reached."""
        try:
            async with asyncio.timeout(self.timeout):
                if self.callback:
                    return await portal.call_user(self.callback, approval)  # type: ignore[no-any-return]
                if context.host.can("elicitation/create"):
                    return await _elicit(approval, context)
                return await self._post(approval) if self.watched(approval.caller) else None
        except (TimeoutError, ProtocolError):
            return None
        except Exception:
            log.exception("The approval callback failed, so the call is denied")
            return False

    async def _post(self, approval: Approval) -> Verdict:
        waiting = Waiting(secrets.token_hex(8), approval, asyncio.get_running_loop().create_future())
        self.waiting[waiting.id] = waiting
        self._events.emit("approval_wanted", id=waiting.id, tool=approval.tool, caller=approval.caller)
        try:
            return await waiting.verdict
        finally:
            del self.waiting[waiting.id]


async def _elicit(approval: Approval, context: CallContext) -> Verdict:
    content = await context.ask_form(
        f"Allow a call to {approval.tool} with these arguments?\n{to_text(approval.arguments)}",
        {"type": "object", "properties": {"rest_of_run": _FOR_THE_RUN} if approval.run_id else {}},
    )
    if content is None:
        return False
    return "run" if content.get("rest_of_run") is True else True
