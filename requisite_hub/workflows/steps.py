"""What a workflow is made of. A step is given a text and the state, and gives an answer."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from requisite_hub._runtime.codec import Json
from requisite_hub.agents.agent import Agent
from requisite_hub.agents.watcher import current_watcher
from requisite_hub.core.calls import answer_to, tool_step
from requisite_hub.core.context import Scope
from requisite_hub.core.questions import Question, RunError, yes
from requisite_hub.core.results import Result, has_value
from requisite_hub.core.retrying import is_final
from requisite_hub.core.runs import Binding, Run, Runnable, Runner, RunResult, member_session
from requisite_hub.core.schemas import as_json
from requisite_hub.core.tools import Permission, Tool
from requisite_hub.errors import ConfigError
from requisite_hub.workflows import templates
from requisite_hub.workflows.code import WRITES, Code
from requisite_hub.workflows.errors import WorkflowError
from requisite_hub.workflows.inputs import schema_of, value_of

_READS = Scope()
_WRITES = Scope(own=(WRITES,))
_UNWHOLE = {
    "truncated": "was cut off at its max_tokens",
    "refused": "was refused by the model or its provider's filter",
}


class StepRefused(WorkflowError):
    """A person or a rule said no to a step, so there is no use in trying it again."""


class Answer(NamedTuple):
    text: str
    value: Any
    """The structured form where there is one, and otherwise the text."""


@dataclass(frozen=True, slots=True)
class Branch:
    """A line of a run's steps that nothing else adds to."""

    run: Run
    session: str | None = None
    """The conversation that the run continues."""
    output: Any = None
    """The type that the run's answer must have."""
    is_last: bool = False
    """The step on this branch gives that answer."""

    def branch(self, key: str) -> "Branch":
        return Branch(self.run.branch(key), self.session, self.output)

    async def nested(self, runnable: Runnable, prompt: str, name: str, **options: Any) -> RunResult:
        """At most once on a branch. Each member has a conversation of its own."""
        if self.session and "messages" not in options:
            options["session_id"] = member_session(self.session, self.run.name, name)
        result = await self.run.nested(runnable, prompt, "run", **options)
        if result.status in _UNWHOLE:
            raise WorkflowError(
                f"The answer of '{name}' is incomplete ({result.status}): it {_UNWHOLE[result.status]}."
            )
        if result.status == "stopped" and runnable.kind == "workflow":
            raise StepRefused(f"'{name}' was stopped before it had an answer.")
        return result


class WorkflowStep(ABC):
    """Something that a workflow can be made of."""

    name: str
    description = ""
    binding: Binding | None = None
    """The hub that it belongs to, if any."""
    has_fixed_scope = False
    is_yes_or_no = False
    """Whether it asks a person to fill in one boolean field, and does nothing else."""

    @abstractmethod
    async def answer(self, text: str, state: Json, branch: Branch, name: str) -> Answer:
        """`name` is what the workflow calls this step."""

    @abstractmethod
    def describe(self) -> Json:
        """What a replay depends on."""

    def scope(self, runner: Runner) -> Scope:
        """What it adds to its workflow's scope."""
        return Scope()

    def scopes(self, runner: Runner) -> list[Scope]:
        return [self.scope(runner)]

    def templates(self) -> list[Any]:
        """Returns what it fills from the state."""
        return []

    def mapped(self) -> Iterator[Runnable]:
        """Yields what it runs for each item, if it is a `Map`."""
        return iter(())

    def runnables(self) -> list[Runnable]:
        """Returns the agent or workflow that it runs, if there is one."""
        return []


class RunnableStep(WorkflowStep):
    """An agent or another workflow."""

    def __init__(self, runnable: Runnable) -> None:
        self.runnable = runnable
        self.name = runnable.name
        self.description = runnable.description
        self.binding = runnable.binding

    async def answer(self, text: str, state: Json, branch: Branch, name: str) -> Answer:
        runnable = self.runnable
        options = {}
        if branch.is_last and isinstance(runnable, Agent) and runnable.output is None and not runnable.durable:
            options["output"] = branch.output
        result = await branch.nested(runnable, text, name, **options)
        if result.structured is None:
            return Answer(result.content, result.content)
        return Answer(result.content, as_json(result.output))

    def runnables(self) -> list[Runnable]:
        return [self.runnable]

    def describe(self) -> Json:
        return self.runnable.describe_definition()

    def scope(self, runner: Runner) -> Scope:
        inner = self.runnable.scope(runner)
        return Scope(members=(inner,), starts=(self.runnable.name, *inner.starts))


class Function(WorkflowStep):
    """A function of the text."""

    has_fixed_scope = True

    def __init__(self, code: Code) -> None:
        self.code = code
        self.name = code.name
        self.description = (getattr(code.function, "__doc__", None) or "").strip().partition("\n")[0]

    async def answer(self, text: str, state: Json, branch: Branch, name: str) -> Answer:
        value = await self.code.step(text, branch.run)
        return self.answer_of(value, text)

    @staticmethod
    def answer_of(value: object, given: str) -> Answer:
        """A function that returns nothing hands on what it was given."""
        return Answer(given, given) if value is None else Answer(templates.text_of(value), value)

    def describe(self) -> Json:
        return self.code.describe()

    def scope(self, runner: Runner) -> Scope:
        return _READS if self.code.read_only else _WRITES


class Call(WorkflowStep):
    """A call to one of the hub's tools, or to a `@tool` that only this workflow has. The arguments are templates.

    With none, a tool that needs exactly one argument is given the step's text.
    """

    has_fixed_scope = True

    def __init__(self, tool: str | Tool, /, **arguments: Any) -> None:
        if not isinstance(tool, str | Tool):
            raise ConfigError(f"Call takes a tool's name or something made with @tool, not {tool!r}.")
        self.tool = tool
        self.arguments = as_json(arguments)
        self.name = tool if isinstance(tool, str) else tool.name
        self.description = "" if isinstance(tool, str) else tool.definition.get("description", "")

    async def answer(self, text: str, state: Json, branch: Branch, name: str) -> Answer:
        run = branch.run
        definition = next((t for t in await run.runner.client.tools(run.context) if t["name"] == self.name), {})
        arguments = self._arguments(definition.get("inputSchema", {}), text, state)
        result = await call_tool(run, self.name, arguments, Permission.of(definition))
        answer = result.text or templates.text_of(result.structured)
        if result.is_error:
            raise (StepRefused if is_final(result) else WorkflowError)(f"'{name}' failed: {answer}")
        if result.notice:
            run.ledger.note_notice(f"In the workflow's call to {self.name}: {result.notice}")
        return Answer(answer, result.structured if has_value(result) else answer)

    def _arguments(self, schema: Json, text: str, state: Json) -> Json:
        needed = schema.get("required") or []
        if self.arguments or len(needed) != 1:
            filled: Json = as_json(templates.fill(self.arguments, state), fallback=str)
            return filled
        return {needed[0]: value_of(text, needed[0], schema)}

    def describe(self) -> Json:
        return {"call": self.name, "args": self.arguments}

    def scope(self, runner: Runner) -> Scope:
        return Scope((self.tool,)) if isinstance(self.tool, str) else Scope(own=(self.tool,))

    def templates(self) -> list[Any]:
        return [self.arguments]


async def call_tool(run: Run, name: str, arguments: Json, permission: Permission, call_id: str | None = None) -> Result:
    """Makes one call through the hub, as a step."""

    async def make(inside: Run) -> Result:
        return await answer_to(run.runner.client, name, arguments, inside.context.but(call_id=call_id, run=inside))

    return await tool_step(run, name, make, reads=permission is Permission.READ_ONLY, given=arguments)


def _types_of(field: object) -> set[object]:
    if not isinstance(field, dict):
        return set()
    if options := field.get("anyOf") or field.get("oneOf"):
        return {kind for option in options for kind in _types_of(option)}
    kind = field.get("type")
    return set(kind) if isinstance(kind, list) else {kind}


class Ask(WorkflowStep):
    """A pause for a person. The question is a template, and `fields` the form, as in `{"approved": "boolean"}`."""

    name = "ask"
    description = "A person."
    has_fixed_scope = True

    def __init__(self, question: str, fields: Mapping[str, Any] | None = None) -> None:
        self.question = question
        self._free_text = not fields
        form = schema_of("Ask", fields or {"answer": "string"})
        self.schema = {key: value for key, value in form.items() if key != "additionalProperties"}
        self.is_yes_or_no = [_types_of(field) - {"null"} for field in form.get("properties", {}).values()] == [
            {"boolean"}
        ]

    async def answer(self, text: str, state: Json, branch: Branch, name: str) -> Answer:
        question = Question("question", name, templates.text_of(templates.fill(self.question, state)), self.schema)
        form = await self._form(question, branch.run)
        if form is None:
            raise StepRefused(f"The question of '{name}' was declined, so the run went no further.")
        value = form.get("answer", "") if self._free_text else form
        return Answer(templates.text_of(value), value)

    async def _form(self, question: Question, run: Run) -> Json | None:
        run.report(f"{run.name}: wait {question.name}")
        if run.steps.durable:  # The store has checked the answer.
            return await run.steps.ask(question.name, question.message, self.schema, run.context)
        if run.context.host.can("elicitation/create"):
            form = await run.steps.ask(question.name, question.message, self.schema, run.context)
            try:
                return form if form is None else question.checked(yes(form)).get("content")
            except RunError as error:
                raise StepRefused(f"'{question.name}' failed: {error}") from error
        if (watcher := current_watcher()) and watcher.answers:
            with run.context.pauses:
                return (await watcher.ask(question)).get("content")
        raise StepRefused(
            f"'{question.name}' has a question, and this caller cannot be asked. Use a host with elicitation, "
            "or make the workflow durable, so that the question can wait."
        )

    def describe(self) -> Json:
        return {"ask": self.question, "schema": self.schema}

    def templates(self) -> list[Any]:
        return [self.question]


Steppable = WorkflowStep | Runnable | Tool | Callable[..., Any]


def as_step(thing: Steppable, name: str | None = None, permission: Permission = Permission.MUTATING) -> WorkflowStep:
    if isinstance(thing, WorkflowStep):
        return thing
    if isinstance(thing, Runnable):
        return RunnableStep(thing)
    if isinstance(thing, Tool):
        return Call(thing)
    return Function(Code(thing, name or name_of(thing), permission))


def name_of(thing: object) -> str:
    if isinstance(thing, WorkflowStep | Runnable | Tool):
        return thing.name
    return str(getattr(getattr(thing, "func", thing), "__name__", type(thing).__name__)).strip("<>")
