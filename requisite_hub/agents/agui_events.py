"""Says a run's events in AG-UI's words."""

import secrets
from collections.abc import Iterator
from typing import Any

from ag_ui import core as ui

from requisite_hub.agents import events
from requisite_hub.core.questions import Question
from requisite_hub.core.run_results import RunResult
from requisite_hub.core.schemas import as_json

_APPROVAL = {
    "type": "object",
    "properties": {"approved": {"type": "boolean"}, "reason": {"type": "string"}},
    "required": ["approved"],
}
_UNWHOLE = {"truncated": "The answer was cut off.", "refused": "The model declined to answer."}


class Translator:
    def __init__(self, wanted: ui.RunAgentInput, *, typed: bool) -> None:
        self._wanted = wanted
        self._typed = typed
        self._run_id: str | None = None
        self._started = False
        self._speaking: dict[str, str] = {}
        """The open message of each agent's run."""
        self._last_said = ""
        self._open_calls: dict[str, str] = {}
        """The name of each call that has no result yet, by its id."""
        self._shown = {call.id for message in wanted.messages for call in getattr(message, "tool_calls", None) or ()}

    def of(self, event: events.RunEvent) -> Iterator[ui.BaseEvent]:
        match event:
            case events.Started(run_id):
                self._run_id = run_id
                yield from self._start()
            case events.Text(text) if not self._is_typed_answer(event):
                yield from self._say(event.run_id, text)
            case events.Partial(value) if self._typed:
                yield self._snapshot(value)
            case events.ToolCalled():
                yield from self._fall_silent(event.run_id)
                yield from self._call(event)
            case events.ToolReturned():
                id = _call_id(event)
                self._open_calls.pop(id, None)
                yield ui.ToolCallResultEvent(message_id=_new_id(), tool_call_id=id, content=event.result.content)
            case events.Step():
                yield from self._fall_silent(event.run_id)
                self._last_said = event.content
            case events.Finished(result):
                yield from self._finish(result)

    def failed(self, message: str, code: str) -> Iterator[ui.BaseEvent]:
        yield from self._start()
        yield from self._fall_silent(*self._speaking)
        yield ui.RunErrorEvent(message=message, code=code)

    def _is_typed_answer(self, event: events.Text) -> bool:
        """Its JSON is not for a person to read, and comes as partial values."""
        return self._typed and event.run_id == self._run_id

    def _start(self) -> Iterator[ui.BaseEvent]:
        if not self._started:
            self._started = True
            metadata = {"run_id": self._run_id} if self._run_id else None
            yield ui.RunStartedEvent(thread_id=self._wanted.thread_id, run_id=self._wanted.run_id, metadata=metadata)

    def _say(self, speaker: str, text: str) -> Iterator[ui.BaseEvent]:
        if speaker not in self._speaking:
            self._speaking[speaker] = _new_id()
            yield ui.TextMessageStartEvent(message_id=self._speaking[speaker], role="assistant")
        yield ui.TextMessageContentEvent(message_id=self._speaking[speaker], delta=text)

    def _fall_silent(self, *speakers: str) -> Iterator[ui.BaseEvent]:
        for speaker in speakers:
            if speaker in self._speaking:
                yield ui.TextMessageEndEvent(message_id=self._speaking.pop(speaker))

    def _call(self, event: events.ToolCalled) -> Iterator[ui.BaseEvent]:
        id = _call_id(event)
        self._open_calls[id] = event.call.name
        if id not in self._shown:  # A resumed run tells again of the call that it waited at.
            yield ui.ToolCallStartEvent(tool_call_id=id, tool_call_name=event.call.name)
            yield ui.ToolCallArgsEvent(tool_call_id=id, delta=event.call.arguments or "{}")
            yield ui.ToolCallEndEvent(tool_call_id=id)

    def _snapshot(self, output: Any) -> ui.BaseEvent:
        state = self._wanted.state
        return ui.StateSnapshotEvent(snapshot={**(state if isinstance(state, dict) else {}), "output": output})

    def _finish(self, result: RunResult) -> Iterator[ui.BaseEvent]:
        if result.status in _UNWHOLE:
            yield from self.failed(_UNWHOLE[result.status], result.status)
            return
        yield from self._fall_silent(*self._speaking)
        ending: dict[str, Any] = {}
        if result.waiting_for:
            interrupts = [self._interrupt(question) for question in result.waiting_for]
            ending["outcome"] = ui.RunFinishedInterruptOutcome(interrupts=interrupts)
        elif result.status != "done":
            ending["outcome"] = ui.RunFinishedCancelledOutcome()
        elif result.structured is not None:
            ending["result"] = as_json(result.output, by_alias=True)
            yield self._snapshot(ending["result"])
        elif result.content and result.content != self._last_said:
            yield from self._say("", result.content)
            yield from self._fall_silent("")
        yield ui.RunFinishedEvent(thread_id=self._wanted.thread_id, run_id=self._wanted.run_id, **ending)

    def _interrupt(self, question: Question) -> ui.Interrupt:
        interrupt = ui.Interrupt(
            id=f"{self._run_id}:{question.id}",
            reason="input_required",
            message=question.message,
            response_schema=question.schema,
        )
        if question.kind == "approval":
            calls = [id for id, name in self._open_calls.items() if name == question.name or len(self._open_calls) == 1]
            interrupt.tool_call_id = calls[0] if len(calls) == 1 else None
            interrupt.reason = "tool_call"
            interrupt.response_schema = _APPROVAL
        if question.approved_by:
            interrupt.response_schema = None
            interrupt.metadata = {"approved_by": question.approved_by}
        return interrupt


def _call_id(event: events.ToolCalled | events.ToolReturned) -> str:
    """Some models number their calls from the same start in each run."""
    return f"{event.run_id}-{event.call.id}"


def _new_id() -> str:
    return secrets.token_hex(8)
