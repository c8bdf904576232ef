"""Answers an AG-UI request: reads it, starts or resumes the run, and streams its events.

The page is not trusted. Only its last message is read, and the history is the one that the hub has kept for the caller.
"""

import asyncio
from collections.abc import AsyncIterator
from typing import Any

from pydantic import ValidationError
from starlette.requests import Request
from starlette.responses import JSONResponse, Response, StreamingResponse

from requisite_hub._runtime import portal
from requisite_hub._runtime.bodies import read_at_most
from requisite_hub._runtime.codec import Json
from requisite_hub._runtime.redaction import log, redact
from requisite_hub.agents import listening
from requisite_hub.agents.events import Finished
from requisite_hub.agents.listening import Listener
from requisite_hub.agents.shared import Shared, shared_of
from requisite_hub.agents.startable import Startable
from requisite_hub.agents.watcher import Hold, Watcher
from requisite_hub.core.context import Decision
from requisite_hub.core.questions import Question, RunError
from requisite_hub.core.run_results import RunControl, RunResult
from requisite_hub.core.schemas import validation_faults
from requisite_hub.errors import ConfigError, HubError, needing_extra
from requisite_hub.models import batches
from requisite_hub.models.attachments import File

with needing_extra("AG-UI", "agui"):
    from ag_ui.core import ResumeEntry, RunAgentInput, UserMessage
    from ag_ui.encoder import EventEncoder

    from requisite_hub.agents.agui_events import Translator

LARGEST_REQUEST = 32 << 20
PAUSED_PER_CALLER = 100
"""Plain runs that wait in memory for one caller's answers. Past that, the oldest is ended."""


class _BadRequest(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


async def respond(runnable: Startable[Any, Any], request: Request) -> Response:
    try:
        wanted = await _read(request)
    except _BadRequest as error:
        return JSONResponse({"error": str(error)}, error.status)
    headers = {"Cache-Control": "no-cache", "X-Accel-Buffering": "no"}
    return StreamingResponse(_Exchange(runnable, wanted).stream(), media_type="text/event-stream", headers=headers)


async def _read(request: Request) -> RunAgentInput:
    # Another site's form cannot send this type, so it cannot speak with a signed-in user's cookie.
    if request.headers.get("content-type", "").partition(";")[0].strip().lower() != "application/json":
        raise _BadRequest(415, "Send AG-UI's RunAgentInput as application/json.")
    body = await read_at_most(LARGEST_REQUEST, request.stream())
    if body is None:
        raise _BadRequest(413, f"The request is larger than {LARGEST_REQUEST >> 20} MB.")
    try:
        wanted = RunAgentInput.model_validate_json(body)
    except ValidationError as error:
        faults = "; ".join(validation_faults(error))
        raise _BadRequest(422, f"This is not AG-UI's RunAgentInput: {faults}") from error
    if not wanted.thread_id:
        raise _BadRequest(422, "threadId must not be empty.")
    if not wanted.resume and not (wanted.messages and isinstance(wanted.messages[-1], UserMessage)):
        raise _BadRequest(422, "The last message must be the user's, unless the request resumes an interrupt.")
    return wanted


class _Exchange:
    """One request, and the stretch of a run that answers it."""

    def __init__(self, runnable: Startable[Any, Any], wanted: RunAgentInput) -> None:
        self._runnable = runnable
        self._wanted = wanted
        self._runner, self._context = runnable._context()
        self._shared = shared_of(self._runner)
        self._thread = runnable.name, wanted.thread_id

    async def stream(self) -> AsyncIterator[str]:
        encode = EventEncoder().encode
        translator = Translator(self._wanted, typed=self._runnable.output is not None)
        hold = None
        settled = False
        try:
            hold = await portal.hop(self._resume() if self._wanted.resume else self._start())
            async for event in batches.aiterate(hold.watcher.batches(listening.every)):
                if isinstance(event, Finished):
                    settled = True
                    if event.result.status == "waiting" and not hold.watcher.is_durable:
                        await portal.hop(self._keep(hold))
                if text := "".join(map(encode, translator.of(event))):
                    yield text
        except Exception as error:
            settled = True
            if not isinstance(error, HubError):
                log.exception("The run of '%s' failed", self._runnable.name)
            message = redact(str(error)) if isinstance(error, HubError) else "The run failed. The hub's log says why."
            yield "".join(map(encode, translator.failed(message, type(error).__name__)))
        finally:
            if hold and not settled and not hold.watcher.is_durable:  # The page has gone.
                asyncio.run_coroutine_threadsafe(hold.stop(), portal.loop())

    async def _start(self) -> Hold:
        self._paused().pop(self._thread, None)  # The user has moved on, which ends the run that waited.
        text, files = _read_message(self._wanted.messages[-1].content)
        options = {"session_id": self._wanted.thread_id, "files": files}
        return (await self._runnable._start(text, options, as_host=True))._hold

    def _paused(self) -> dict[tuple[str, str], Hold]:
        paused: dict[tuple[str, str], Hold] = self._shared.paused.get(self._context.caller.id, {})
        return paused

    async def _keep(self, hold: Hold) -> None:
        caller = self._context.caller.id
        paused = self._shared.paused.setdefault(caller, {})
        paused[self._thread] = hold
        if len(paused) > PAUSED_PER_CALLER:
            del paused[next(iter(paused))]
        timeout = self._shared.config.settings.limits.question_timeout
        asyncio.get_running_loop().call_later(timeout, _drop, self._shared, caller, self._thread, hold.watcher.run_id)

    async def _resume(self) -> Hold:
        entries = self._wanted.resume or []
        run_id = entries[0].interrupt_id.partition(":")[0]
        hold = self._paused().get(self._thread)
        if hold and hold.watcher.run_id == run_id:
            await _answer(hold, await hold.result(), entries)
            self._paused().pop(self._thread, None)
            return hold
        control = await self._runnable._control(self._runner, run_id, self._context)

        async def going_on() -> RunResult:
            watcher.begin(run_id, control)
            standing = await control.result()
            await _answer(control, standing, entries)
            return await control.result() if standing.status == "waiting" else standing

        watcher = Watcher(going_on(), lambda result: result, Listener(pieces=True, paced=False), detached=True)
        return watcher.hold()


def _drop(shared: Shared, caller: str, thread: tuple[str, str], run_id: str | None) -> None:
    paused = shared.paused.get(caller, {})
    if thread in paused and paused[thread].watcher.run_id == run_id:
        del paused[thread]
    if not paused:
        shared.paused.pop(caller, None)


async def _answer(control: RunControl, standing: RunResult, entries: list[ResumeEntry]) -> None:
    """A question that someone else has answered, or has to, is passed over, and the page learns how the run stands."""
    questions = {f"{standing.run_id}:{question.id}": question for question in standing.waiting_for}
    answers = [(questions[entry.interrupt_id], entry) for entry in entries if entry.interrupt_id in questions]
    replies = [(question, _reply(question, entry)) for question, entry in answers if not question.approved_by]
    for question, reply in replies:
        await control.answer(question, reply)


def _reply(question: Question, entry: ResumeEntry) -> Json:
    payload = entry.payload
    if entry.status == "cancelled":
        return question.reply(None)
    if question.kind != "approval":
        return question.reply({} if payload is None else payload)
    form: Json = payload if isinstance(payload, dict) else {"approved": payload}
    if not isinstance(form.get("approved"), bool) or form.keys() - {"approved", "reason"}:
        raise RunError('Answer an approval with {"approved": true} or {"approved": false, "reason": "…"}.')
    return question.reply(Decision(form["approved"], str(form.get("reason") or "") or None))


def _read_message(content: Any) -> tuple[str, list[File]]:
    if isinstance(content, str):
        return content, []
    texts = []
    files = []
    for part in content:
        source = getattr(part, "source", None)
        if part.type == "text":
            texts.append(part.text)
        elif source and source.type == "data":
            files.append(File(source.mime_type, source.value))
        elif source and source.type == "url" and source.value.startswith(("https://", "http://", "data:")):
            file = File.of_url(source.value)
            files.append(File(source.mime_type or file.media_type, file.data, file.url))
        else:
            raise ConfigError(f"A message's {part.type} must come as data or as an http(s) address.")
    return "\n".join(texts), files
