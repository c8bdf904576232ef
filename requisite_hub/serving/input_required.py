"""New-era requests that take several rounds, because something has a question for the host.

A new-era server's question is passed up with its state sealed, so any replica can take the retry. Any other asker
is still waiting for its answer, so the call is parked in this process.
"""

import asyncio
import secrets
from collections.abc import Callable, Coroutine
from dataclasses import dataclass

from requisite_hub._runtime.codec import Json
from requisite_hub._runtime.seal import Seal
from requisite_hub.config.limits import Limits
from requisite_hub.core.context import ASKABLE, CallContext
from requisite_hub.core.results import Result
from requisite_hub.errors import ProtocolError
from requisite_hub.serving.sessions import NewRequest
from requisite_hub.wire.protocol import INVALID_PARAMS

METHODS = frozenset({"tools/call", "prompts/get", "resources/read"})


@dataclass
class _Parked:
    task: asyncio.Task[Result]
    host: NewRequest
    expiry: asyncio.TimerHandle | None = None


class InputRequired:
    def __init__(self, seal: Seal, limits: Callable[[], Limits]) -> None:
        self._seal, self._limits = seal, limits
        self._parked: dict[str, _Parked] = {}

    async def run(
        self,
        handle: Callable[[Json, CallContext], Coroutine[None, None, Result]],
        method: str,
        params: Json,
        host: NewRequest,
        context: CallContext,
    ) -> Result:
        call = context.caller.id, method, params.get("name", params.get("uri")), params.get("arguments") or {}
        parked = None
        if "requestState" in params and context.relay is not None:
            state = self._seal.open(context.relay.pop("requestState"), *call, max_age=self._limits().question_timeout)
            if state is None:
                raise ProtocolError(INVALID_PARAMS, "Invalid or expired requestState. Make the call again without it.")
            if "parked" in state:
                parked = self._resume(state["parked"], params.get("inputResponses"), host)
            else:
                context.pinned = state["source"]
                context.relay.update(state["relay"])
        if parked is None and not ASKABLE.isdisjoint(host.capabilities):
            parked = _Parked(asyncio.create_task(handle(params, context)), host)
        if parked and not await _finishes(parked):
            return self._park(parked, call)
        result = parked.task.result() if parked else await handle(params, context)
        if not result.is_complete and result.get("resultType") == "input_required":
            relay = {"requestState": result.get("requestState")} if "requestState" in result.fields else {}
            result.fields["requestState"] = self._seal.close({"source": result.answered_by, "relay": relay}, *call)
        return result

    def _park(self, parked: _Parked, call: tuple[object, ...]) -> Result:
        key = secrets.token_hex(16)
        self._parked[key] = parked
        parked.host.mute()
        parked.expiry = asyncio.get_running_loop().call_later(self._limits().question_timeout, self._expire, key)
        questions = {name: question for name, (question, _) in parked.host.questions.items()}
        state = self._seal.close({"parked": key}, *call)
        return Result({"resultType": "input_required", "inputRequests": questions, "requestState": state})

    def _resume(self, key: str, answers: object, retry: NewRequest) -> _Parked:
        parked = self._parked.pop(key, None)
        if parked is None:
            message = "This requestState was used, has expired, or belongs to another hub process. Make the call again."
            raise ProtocolError(INVALID_PARAMS, message)
        if parked.expiry:
            parked.expiry.cancel()
        host = parked.host
        host.send, host.token = retry.send, retry.token
        for name, answer in answers.items() if isinstance(answers, dict) else ():
            if name in host.questions and isinstance(answer, dict):
                host.questions.pop(name)[1].set_result(answer)
        return parked

    def _expire(self, key: str) -> None:
        task = self._parked.pop(key).task
        _ = task.cancel() or task.cancelled() or task.exception()

    def close(self) -> None:
        for key, parked in list(self._parked.items()):
            if parked.expiry:
                parked.expiry.cancel()
            self._expire(key)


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
