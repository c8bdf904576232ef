"""What a workflow is made of. A step is given a text and the state, and gives an answer."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from pydantic_core import to_jsonable_python

from requisite_hub._runtime.codec import Json
from requisite_hub.config.capabilities import CapabilitySettings
from requisite_hub.core.context import Scope
from requisite_hub.core.results import Result
from requisite_hub.core.runs import Binding, Run, Runnable, Runner, RunResult
from requisite_hub.core.tools import Permission, Tool
from requisite_hub.errors import CapabilityError, ConfigError, ProtocolError
from requisite_hub.workflows import templates
from requisite_hub.workflows.code import WRITES, Code
from requisite_hub.workflows.errors import WorkflowError
from requisite_hub.workflows.watch import WATCH

_READS, _WRITES = Scope(), Scope(own=(WRITES,))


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

    def branch(self, key: str) -> "Branch":
        return Branch(self.run.branch(key), self.session)

    async def nested(self, runnable: Runnable, prompt: str, name: str, **options: Any) -> RunResult:
        """At most once on a branch. Each member has a conversation of its own."""
        profile = self.run.context.profile
        if profile.deny.match(runnable.name):
            raise CapabilityError(f"Profile '{profile.name}' denies '{runnable.name}'.")
        if self.session and "messages" not in options:
            options["session_id"] = f"{self.session}/{self.run.name}/{name}"
        return await self.run.nested(runnable, prompt, "run", **options)


class WorkflowStep(ABC):
    name: str
    description = ""
    binding: Binding | None = None
    """The hub that it belongs to, if any."""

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


class RunnableStep(WorkflowStep):
    """An agent or another workflow."""

    def __init__(self, runnable: Runnable) -> None:
        self.runnable, self.name, self.description = runnable, runnable.name, runnable.description
        self.binding = runnable.binding

    async def answer(self, text: str, state: Json, branch: Branch, name: str) -> Answer:
        result = await branch.nested(self.runnable, text, name)
        typed = self.runnable.kind == "agent" and result.output is not None
        return Answer(result.content, to_jsonable_python(result.output) if typed else result.content)

    def describe(self) -> Json:
        return self.runnable.describe_definition()

    def scope(self, runner: Runner) -> Scope:
        return Scope(members=(self.runnable.scope(runner),))


class Function(WorkflowStep):
    """A function of the text."""

    def __init__(self, code: Code) -> None:
        self.code, self.name = code, code.name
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

    def __init__(self, tool: str | Tool, /, **arguments: Any) -> None:
        if not isinstance(tool, str | Tool):
            raise ConfigError(f"Call takes a tool's name or something made with @tool, not {tool!r}.")
        self.tool, self.arguments = tool, to_jsonable_python(arguments)
        self.name = tool if isinstance(tool, str) else tool.name
        self.description = "" if isinstance(tool, str) else tool.definition.get("description", "")

    async def answer(self, text: str, state: Json, branch: Branch, name: str) -> Answer:
        run = branch.run
        definition = next((t for t in await run.runner.client.tools(run.context) if t["name"] == self.name), {})
        needed = definition.get("inputSchema", {}).get("required") or []
        if self.arguments or len(needed) != 1:
            arguments = to_jsonable_python(templates.fill(self.arguments, state), fallback=str)
        else:
            arguments = {needed[0]: text}
        result = await call_tool(run, self.name, arguments, Permission.of(definition))
        answer = result.text or templates.text_of(result.structured)
        if result.is_error:
            raise WorkflowError(f"'{name}' failed: {answer}")
        return Answer(answer, answer if result.structured is None else result.structured)

    def describe(self) -> Json:
        return {"call": self.name, "args": self.arguments}

    def scope(self, runner: Runner) -> Scope:
        return Scope((self.tool,)) if isinstance(self.tool, str) else Scope(own=(self.tool,))


async def call_tool(run: Run, name: str, arguments: Json, permission: Permission, call_id: str | None = None) -> Result:
    """One call through the hub, as a step."""

    async def action() -> Json:
        try:
            result = await run.runner.client.call(name, arguments, run.context.but(call_id=call_id, run=run))
        except ProtocolError as error:
            result = Result.error(str(error))
        return {**result.to_dict(), "source": result.source}

    return Result(await run.step("tool", name, action, repeatable=permission is Permission.READ_ONLY, given=arguments))


class Ask(WorkflowStep):
    """A pause for a person. The question is a template, and `fields` the form, as in `{"approved": "boolean"}`."""

    name = "ask"

    def __init__(self, question: str, fields: Mapping[str, Any] | None = None) -> None:
        self.question, self._free_text = question, not fields
        self.description = "A person."
        form = CapabilitySettings.from_python("Ask", {"input": dict(fields or {"answer": "string"})}).input or {}
        self.schema = {key: value for key, value in form.items() if key != "additionalProperties"}

    async def answer(self, text: str, state: Json, branch: Branch, name: str) -> Answer:
        run, question = branch.run, templates.text_of(templates.fill(self.question, state))
        run.report(f"{run.name}: wait {name}")
        if run.steps.durable or run.context.host.can("elicitation/create"):
            form = await run.steps.ask(name, question, self.schema, run.context)
        elif watch := WATCH.get():
            with run.context.pauses:
                form = await watch.ask(question, self.schema)
        else:
            raise WorkflowError(
                f"'{name}' has a question, and this caller cannot be asked. Use a host with elicitation, "
                "or make the workflow durable, so that the question can wait."
            )
        if form is None:
            raise WorkflowError(f"The question of '{name}' was declined, so the run went no further.")
        value = form.get("answer", "") if self._free_text else form
        return Answer(templates.text_of(value), value)

    def describe(self) -> Json:
        return {"ask": self.question, "schema": self.schema}


Steppable = WorkflowStep | Runnable | Tool | Callable[[Any], Any]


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
