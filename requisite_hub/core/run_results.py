"""What a run gives back, whether it has ended or waits, and wherever it runs."""

from dataclasses import dataclass, field
from typing import Any, Generic, Literal, Protocol

from typing_extensions import TypeVar

from requisite_hub._runtime import portal
from requisite_hub._runtime.codec import Json
from requisite_hub.core.ledger import TraceStep
from requisite_hub.core.questions import Question, RunError
from requisite_hub.core.usage import Usage
from requisite_hub.core.workflow_error import WorkflowError

T = TypeVar("T", default=Any)
RunStatus = Literal["done", "waiting", "running", "stopped", "truncated", "refused", "failed"]
"""How a run stands. Only a `HubError`'s `partial` is `failed`."""


class AnswerError(RunError, WorkflowError):
    """An answer does not fit its question, or the question is no longer open."""


class RunControl(Protocol):
    """Steers one run on behalf of its caller. Its methods are awaited on the hub's loop."""

    async def result(self) -> "RunResult":
        """Waits until the run ends or waits for a person. Raises what the run failed with."""

    async def answer(self, question: Question, reply: Json) -> None:
        """Answers with a checked elicitation result. Raises `RunError` if the question is no longer open."""

    async def stop(self) -> None:
        """Ends the run for good. `result` then has the status `stopped`."""


@dataclass
class RunResult(Generic[T]):
    """The outcome of an agent's or workflow's run, or what it has done so far if it waits."""

    content: str
    """The final answer as text. While the run waits, this is its question."""
    tool_calls_executed: list[str] = field(default_factory=list)
    """The names of the tools that were called, in order."""
    usage: Usage = field(default_factory=Usage)
    """The tokens that the run used, with those of the runs inside it."""
    cost_usd: float | None = None
    """What the run cost. It is None if any model that took part has no known price."""
    messages: list[Any] = field(default_factory=list, repr=False)
    """An agent's `Message`s as its model last saw them, followed by the answer."""
    artifacts: dict[str, str] = field(default_factory=dict, repr=False)
    """The whole text of each tool result that was cut for the model, by id."""
    trace: list[TraceStep] = field(default_factory=list, repr=False)
    """The time, source, tokens and cost of each step."""
    output: T = None  # type: ignore[assignment]
    """The answer as the type that was asked for, once the status is `done`. An untyped workflow gives its state."""
    status: RunStatus = "done"
    """How the run stands. `truncated` means that the answer met `max_tokens`, and `refused` that the model declined."""
    run_id: str = ""
    """The id that `hub.runs` knows the run by."""
    structured: Json | None = field(default=None, repr=False)
    """A typed answer as the JSON object that the published tool returns."""
    caveat: str | None = field(default=None, repr=False)
    """What a reader of the answer must know, such as that its critic never approved it."""
    waiting_for: list[Question] = field(default_factory=list, repr=False)
    """The open questions of a run that waits."""
    notice: str | None = field(default=None, repr=False)
    """The notices of a workflow's calls, such as that a standby took a write or that a list was only one page."""
    _control: RunControl | None = field(default=None, repr=False, compare=False)

    def __str__(self) -> str:
        return self.content

    @property
    def question(self) -> str | None:
        """The words of the first open question, or None if the run waits for nothing."""
        return self.waiting_for[0].message if self.waiting_for else None

    @property
    def schema(self) -> Json | None:
        """The form of the first open question, as JSON Schema."""
        return self.waiting_for[0].schema if self.waiting_for else None

    def resume(self, answer: object) -> "RunResult[T]":
        """Answers the first open question, and waits until the run ends or has another.

        A form takes a dictionary of its fields, or the value of its only one. An approval takes True, False or "run".
        None declines.
        """
        return portal.run(self._resume(answer))

    async def aresume(self, answer: object) -> "RunResult[T]":
        """Does what `resume` does, in async code."""
        return await portal.hop(self._resume(answer))

    async def _resume(self, answer: object) -> "RunResult[T]":
        if not self.waiting_for or self._control is None:
            raise RunError(f"This run waits for nothing: its status is {self.status}.")
        question = self.waiting_for[0]
        try:
            await self._control.answer(question, question.reply(answer))
        except RunError as error:
            raise AnswerError(str(error)) from error
        return await self._control.result()

    def stop(self) -> None:
        """Ends a run that waits, for good."""
        portal.run(self.astop())

    async def astop(self) -> None:
        """Does what `stop` does, in async code."""
        if self._control:
            await portal.hop(self._control.stop())

    def to_json(self) -> Json:
        """Returns the result as plain JSON values."""
        from pydantic_core import to_jsonable_python

        return {
            **{key: value for key, value in vars(self).items() if key != "_control"},
            "usage": self.usage.to_json(),
            "messages": [message if isinstance(message, dict) else message.to_json() for message in self.messages],
            "trace": [step.to_json() for step in self.trace],
            "output": to_jsonable_python(self.output, fallback=str),
            "waiting_for": [dict(vars(question)) for question in self.waiting_for],
        }
