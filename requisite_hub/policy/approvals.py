"""Asks a person before a call that the host has not approved. No tool leads here, so no model can answer."""

import asyncio
import secrets
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from typing import Any

from requisite_hub._runtime import portal
from requisite_hub._runtime.codec import Json, to_text
from requisite_hub._runtime.redaction import log
from requisite_hub.config.loading import Config
from requisite_hub.core.context import APPROVAL_KEY, REST_OF_RUN, Approval, CallContext, Decision, Verdict
from requisite_hub.core.events import Events
from requisite_hub.errors import HubError, ProtocolError

NO_APPROVALS_KEY = "requisite-hub/no-approvals"

Hold = Callable[[Approval, CallContext], Awaitable[Verdict | None]]


@dataclass(frozen=True)
class Waiting:
    id: str
    approval: Approval
    verdict: "asyncio.Future[Verdict]"
    run: str | None
    """The id that `hub.runs` knows its run by. The approval has that of the innermost run."""


class Approvals:
    def __init__(
        self,
        events: Events,
        *,
        callback: Callable[[Approval], Any] | None,
        watched: Callable[[str], bool],
        hold: Hold,
    ) -> None:
        """`hold` puts an approval that is someone else's to give where they can find it from any process."""
        self._events = events
        self._hold = hold
        self.callback = callback
        self.watched = watched
        """Whether a person who may answer for this caller is looking at `waiting`, as on the dashboard."""
        self.waiting: dict[str, Waiting] = {}
        self.timeout = 3600.0

    def configure(self, config: Config) -> None:
        self.timeout = config.settings.limits.question_timeout

    async def decide(self, approval: Approval, context: CallContext, *, restartable: bool = False) -> Decision:
        """Gets the answer, and records it. `restartable` says that the host's request may start over with it."""
        if context.granted and approval.key in context.granted:
            return Decision(True)
        shown = to_text([approval.arguments, approval.final_arguments])
        with context.pauses:
            if context.approver:
                decision = Decision.of(await context.approver(approval))
            else:
                decision = Decision.of(await self.ask(approval, context, restartable=restartable))
        if decision and to_text([approval.arguments, approval.final_arguments]) != shown:
            decision = Decision(False, "The arguments were changed while it was being approved.", decision.by)
        if decision and approval.approved_by and decision.by in (None, approval.caller):
            decision = Decision(False, f"Only another caller, of the profile '{approval.approved_by}', can approve it.")
        if decision and decision.rest_of_run and context.granted is not None:
            context.granted.add(approval.key)
        self._events.emit(
            "approval",
            tool=approval.tool,
            source=approval.source,
            caller=approval.caller,
            run=approval.run_id,
            approved=bool(decision),
            by=decision.by,
            reason=decision.reason,
        )
        return decision

    async def ask(
        self, approval: Approval, context: CallContext, *, restartable: bool = False, run: str | None = None
    ) -> Verdict | None:
        """Returns None if there is nobody to ask, or they could not be reached. `run` is the stored run that waits."""
        try:
            async with asyncio.timeout(self.timeout):
                if approval.approved_by:
                    return await self._hold(approval, context)
                if self.callback:
                    return await self._call_back(self.callback, approval)
                if context.host.can("elicitation/create") and not _declines_approvals(context):
                    return await _elicit(approval, context, restartable)
                return await self._post(approval, run or approval.run_id) if self.watched(approval.caller) else None
        except (TimeoutError, ProtocolError):
            return None

    @staticmethod
    async def _call_back(callback: Callable[[Approval], Any], approval: Approval) -> Verdict | None:
        try:
            verdict: Verdict | None = await portal.call_user(callback, approval)
        except (Exception, SystemExit):
            log.exception("The approval callback failed, so the call is denied")
            return False
        return verdict

    async def _post(self, approval: Approval, run: str | None) -> Verdict:
        waiting = Waiting(secrets.token_hex(8), approval, asyncio.get_running_loop().create_future(), run)
        self.waiting[waiting.id] = waiting
        self._events.emit("approval_wanted", id=waiting.id, tool=approval.tool, caller=approval.caller)
        try:
            return await waiting.verdict
        finally:
            del self.waiting[waiting.id]

    def waiting_for(self, context: CallContext) -> list[Waiting]:
        """Returns the approvals in this process that the caller may answer."""
        return [
            waiting
            for waiting in self.waiting.values()
            if context.may_answer(waiting.approval.caller, waiting.approval.approved_by) and not waiting.verdict.done()
        ]

    def answer(self, id: str, verdict: Verdict, context: CallContext) -> None:
        """Answers one of `waiting_for` in the caller's name. Raises `HubError` for any other."""
        for waiting in self.waiting_for(context):
            if waiting.id == id:
                waiting.verdict.set_result(replace(Decision.of(verdict), by=context.caller.id))
                return
        raise HubError("No such approval waits for you. It may have been answered, or have timed out.")


def _declines_approvals(context: CallContext) -> bool:
    """A program that answers a run's questions is not thereby a person who approves its calls."""
    return bool(context.relay and context.relay.get("_meta", {}).get(NO_APPROVALS_KEY))


async def _elicit(approval: Approval, context: CallContext, restartable: bool) -> Decision:
    fields = {"rest_of_run": REST_OF_RUN} if approval.run_id else {}
    form: Json = {
        "mode": "form",
        "message": approval.message,
        "requestedSchema": {"type": "object", "properties": fields},
        "_meta": {APPROVAL_KEY: approval.key},
    }
    if restartable:
        answer = await context.host.confirm(form)
    else:
        answer = await context.host.ask("elicitation/create", form)
    by = context.caller.id
    if answer.get("action") != "accept":
        reason = answer.get("reason")
        return Decision(False, reason if isinstance(reason, str) else None, by)
    content = answer.get("content")
    if content is None:
        return Decision(True, by=by)
    if not isinstance(content, dict) or not content.keys() <= {"rest_of_run"}:
        return Decision(False, "The answer held more than the form asked for, so it was not a clear yes.", by)
    return Decision(True, by=by, rest_of_run=content.get("rest_of_run") is True)
