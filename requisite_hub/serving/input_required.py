"""New-era requests that take several rounds, because something has a question for the host.

A new-era server's question is passed up with its state sealed, so any replica can take the retry. So can an
approval, since nothing has been sent yet and the call just starts again. Any other asker is still waiting for its
answer, so the call is parked in this process.
"""

import asyncio
import secrets
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from typing import NamedTuple

from requisite_hub._runtime import files
from requisite_hub._runtime.arguments import parsed
from requisite_hub._runtime.codec import Json, Raw
from requisite_hub._runtime.seal import Seal
from requisite_hub._runtime.shares import Shares
from requisite_hub.config.limits import Limits
from requisite_hub.core.context import ASKABLE, LOCAL, CallContext, Caller
from requisite_hub.core.results import Result
from requisite_hub.errors import InputPending, LimitError, ProtocolError
from requisite_hub.serving.sessions import NewRequest
from requisite_hub.wire.messages import LARGE
from requisite_hub.wire.protocol import INVALID_PARAMS

METHODS = frozenset({"tools/call", "prompts/get", "resources/read"})
_CONFIRMATION = "approval"
_TICKETS_KEPT = 10_000


class _Call(NamedTuple):
    caller: Caller
    method: str
    params: Json

    @property
    def binding(self) -> tuple[object, ...]:
        """What sealed state is good for. The arguments are parsed, since a host may write them anew for its retry."""
        name = self.params.get("name", self.params.get("uri"))
        return self.caller.id, self.method, name, parsed(self.params.get("arguments") or {})


@dataclass
class _Parked:
    task: asyncio.Task[Result | None]
    host: NewRequest
    expiry: asyncio.TimerHandle | None = None
    size: int = 0


class InputRequired:
    def __init__(self, seal: Seal, limits: Callable[[], Limits]) -> None:
        self._seal, self._limits = seal, limits
        self._parked: dict[str, _Parked] = {}
        self._tickets: dict[str, set[str]] = {}
        """The approvals of calls whose server has a question. Sealed state could be sent twice, so it holds none."""
        self._shares = Shares("unanswered questions", "limits.calls_in_flight")
        self._bytes = Shares("bytes in calls whose questions are unanswered", "limits.buffered_mb")

    async def run(
        self,
        handle: Callable[[Json, CallContext], Coroutine[None, None, Result]],
        method: str,
        params: Json,
        host: NewRequest,
        context: CallContext,
    ) -> Result:
        call = _Call(context.caller, method, params)
        parked = None
        host.approved = set()
        if "requestState" in params and context.relay is not None:
            sealed = context.relay.pop("requestState")
            state = self._seal.open(sealed, *call.binding, max_age=self._limits().question_timeout)
            if state is None:
                raise ProtocolError(INVALID_PARAMS, "Invalid or expired requestState. Make the call again without it.")
            answers = params.get("inputResponses")
            answers = answers if isinstance(answers, dict) else {}
            if "parked" in state:
                parked = self._resume(state["parked"], answers, host)
                host = parked.host
            elif "asked" in state:
                context.relay.pop("inputResponses", None)
                host.confirmed = state["confirmed"]
                if isinstance(answer := answers.get(_CONFIRMATION), dict):
                    host.confirmed[state["asked"]] = answer
            else:
                context.pinned = state["source"]
                context.relay.update(state["relay"])
                host.confirmed = state.get("confirmed", {})
                host.approved = self._tickets.pop(state.get("ticket", ""), set())
        if parked is None and not ASKABLE.isdisjoint(host.capabilities):
            parked = _Parked(asyncio.create_task(_until_question(handle, params, context)), host)
        if parked and not await _finishes(parked):
            return self._park(parked, call)
        result = parked.task.result() if parked else await _until_question(handle, params, context)
        if result is None:
            state = {"asked": files.fingerprint(host.to_confirm), "confirmed": host.confirmed}
            question = {"method": "elicitation/create", "params": host.to_confirm}
            return self._asking({_CONFIRMATION: question}, state, call)
        if not result.is_complete and result.get("resultType") == "input_required":
            relay = {"requestState": result.get("requestState")} if "requestState" in result.fields else {}
            state = {"source": result.answered_by, "relay": relay, "confirmed": host.confirmed}
            if host.approved:
                state["ticket"] = self._ticket_for(host.approved)
            result.fields["requestState"] = self._seal.close(state, *call.binding)
        return result

    def _ticket_for(self, approved: set[str]) -> str:
        ticket = secrets.token_hex(16)
        self._tickets[ticket] = approved
        if len(self._tickets) > _TICKETS_KEPT:  # That call is then asked about again.
            del self._tickets[next(iter(self._tickets))]
        return ticket

    def _asking(self, questions: Json, state: Json, call: _Call) -> Result:
        sealed = self._seal.close(state, *call.binding)
        return Result({"resultType": "input_required", "inputRequests": questions, "requestState": sealed})

    def _park(self, parked: _Parked, call: _Call) -> Result:
        caller = call.caller
        limits = self._limits()
        arguments = call.params.get("arguments")
        parked.size = len(arguments) if isinstance(arguments, Raw) and len(arguments) > LARGE else 0
        try:
            if parked.size and self._bytes.is_full(caller.id, limits.buffered_bytes, alone=caller is LOCAL):
                raise self._bytes.refusal(caller.id, limits.buffered_bytes)
            self._shares.take(caller.id, limits.calls_in_flight, alone=caller is LOCAL)
        except LimitError:
            parked.task.cancel()
            raise
        if parked.size:
            self._bytes.add(caller.id, parked.size)
        key = secrets.token_hex(16)
        self._parked[key] = parked
        parked.host.mute()
        parked.expiry = asyncio.get_running_loop().call_later(limits.question_timeout, self._expire, key)
        questions = {name: question for name, (question, _) in parked.host.questions.items()}
        return self._asking(questions, {"parked": key}, call)

    def _resume(self, key: str, answers: Json, retry: NewRequest) -> _Parked:
        if key not in self._parked:
            message = "This requestState was used, has expired, or belongs to another hub process. Make the call again."
            raise ProtocolError(INVALID_PARAMS, message)
        parked = self._unpark(key)
        host = parked.host
        host.send = retry.send
        host.token = retry.token
        host.log_level = retry.log_level
        for name, answer in answers.items():
            if name in host.questions and isinstance(answer, dict):
                host.questions.pop(name)[1].set_result(answer)
        return parked

    def _unpark(self, key: str) -> _Parked:
        parked = self._parked.pop(key)
        caller = parked.host.session.caller
        self._shares.give_back(caller.id)
        if parked.size:
            self._bytes.give_back(caller.id, parked.size)
        if parked.expiry:
            parked.expiry.cancel()
        return parked

    def _expire(self, key: str) -> None:
        task = self._unpark(key).task
        if not task.done():
            task.cancel()
        elif not task.cancelled():
            task.exception()  # Nobody is left to tell.

    def close(self) -> None:
        for key in list(self._parked):
            self._expire(key)


async def _until_question(
    handle: Callable[[Json, CallContext], Coroutine[None, None, Result]], params: Json, context: CallContext
) -> Result | None:
    """Returns None if the call has ended to ask for a confirmation."""
    try:
        return await handle(params, context)
    except InputPending:
        return None


async def _finishes(parked: _Parked) -> bool:
    """Wait until the call has ended (True) or has a question (False)."""
    task, host = parked.task, parked.host
    while not task.done() and not host.questions:
        woken = task.get_loop().create_future()

        def wake(_: object = None, woken: asyncio.Future[None] = woken) -> None:
            if not woken.done():
                woken.set_result(None)

        host.on_question = wake
        task.add_done_callback(wake)
        try:
            await woken
        except asyncio.CancelledError:
            task.cancel()
            raise
        task.remove_done_callback(wake)
    return task.done()
