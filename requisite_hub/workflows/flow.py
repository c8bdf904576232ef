"""What workflows, graphs and teams share: each is laid out as a graph, which an engine runs."""

import asyncio
import contextlib
import copy
from abc import abstractmethod
from collections.abc import AsyncIterator, Iterable, Iterator, Mapping, Sequence
from typing import Any, Self, TypedDict, Unpack

from typing_extensions import TypeVar

from requisite_hub._runtime import files, plugins
from requisite_hub._runtime.codec import Json
from requisite_hub.agents import listening, publishing
from requisite_hub.agents.events import Update
from requisite_hub.agents.execution import conversation_of
from requisite_hub.agents.startable import RunOptions, Startable
from requisite_hub.config.agents import answer_schema
from requisite_hub.config.schedules import ScheduleSettings
from requisite_hub.core.context import Scope
from requisite_hub.core.profiles import READ_ONLY, narrowed
from requisite_hub.core.requisite_spellings import refuse_unknown
from requisite_hub.core.runs import Run, Runnable, Runner, RunResult, binding_of
from requisite_hub.core.tools import Tool
from requisite_hub.errors import ConfigError, did_you_mean, missing_extra
from requisite_hub.models import batches
from requisite_hub.tools.runnables import RunnableAsTool
from requisite_hub.workflows import mermaid
from requisite_hub.workflows.execution import Execution, Halted
from requisite_hub.workflows.inputs import InputType, as_stated
from requisite_hub.workflows.layout import Layout, append
from requisite_hub.workflows.nodes import Node
from requisite_hub.workflows.outputs import give_output
from requisite_hub.workflows.remembering import Remembered
from requisite_hub.workflows.steps import Branch, WorkflowStep
from requisite_hub.workflows.templates import text_of
from requisite_hub.workflows.walk import Engine

T = TypeVar("T", default=Any)


class FlowOptions(TypedDict, total=False):
    """The keywords that every kind of workflow takes, besides `output`."""

    description: str
    """What those who call it as a tool are told."""
    input: Any
    """The type of its input, whose fields are its tool's arguments and the state that a run starts from."""
    durable: bool
    """Checkpoints each step, so that a run outlives a crash and can wait for days."""
    wait: float | None
    """Seconds that its tool waits for a durable run, before it returns the run's id. The default is 45."""
    budget_usd: float | None
    """A limit on all the model calls of each run together."""
    schedule: Mapping[str, Any] | ScheduleSettings | None
    """When a durable workflow starts by itself: `cron`, and optionally `timezone`, `input`, `caller` and `profile`."""


class Flow(Startable[Any, T]):
    """The base of `Workflow`, `Graph`, `Fork`, `Team` and `Worktree`."""

    kind = "workflow"
    remember: bool | Sequence[str] = False
    """The keys of the state that last from one run of a conversation to the next."""
    _takes = ("session_id", "key", "budget_usd", "read_only", "state", "output")

    def __init__(self, name: str, *, output: Any = None, **options: Unpack[FlowOptions]) -> None:
        if not name or not isinstance(name, str):
            raise ConfigError(f"A workflow's first argument is its name, as in {type(self).__name__}('report').")
        refuse_unknown(f"Workflow '{name}'", options, ("output", *FlowOptions.__annotations__))
        self.name = name
        self.description = options.get("description", "")
        self.durable = options.get("durable", False)
        self.budget_usd = options.get("budget_usd")
        self.output = answer_schema(output) if isinstance(output, dict) else output
        self.engine = "native"
        if (wait := options.get("wait")) is not None:
            self.wait = wait
        kind = options.get("input")
        self._input = None if kind is None else InputType(name, kind)
        self._running = {}
        self._built: list[Layout] = []
        """Empty until it is built. A list, so that the copies which are bound to callers build it once for all."""
        self._scope = Scope()
        self._scope_is_fixed = False
        self._visiting: set[str] = set()
        if (schedule := options.get("schedule")) is not None:
            self._set_schedule(schedule)

    def _set_schedule(self, schedule: Mapping[str, Any] | ScheduleSettings) -> None:
        if not self.durable:
            raise ConfigError(f"Workflow '{self.name}' has a schedule, so it must be durable. Add durable=True.")
        written = {"cron": schedule} if isinstance(schedule, str) else dict(schedule)
        self.schedule = ScheduleSettings.from_python(f"The schedule of '{self.name}'", written)
        self.read_call(self.schedule.arguments, {})  # Or a slip would show only in the night.

    @abstractmethod
    def lay_out(self) -> Layout: ...

    @abstractmethod
    def parts(self) -> Iterable[WorkflowStep | Node]:
        """Returns all that it may run, even while it is unfinished."""

    def changed(self, added: WorkflowStep | Node | None = None) -> Self:
        self._built = []
        self._scope_is_fixed = False
        self.binding = binding_of([self.binding, added.binding if added else None])
        return self

    @property
    def layout(self) -> Layout:
        if not self._built:
            self._built.append(self.lay_out().check())
        return self._built[0]

    def compile(self) -> Self:
        """Raises `ConfigError` if it cannot work. Running it, drawing it or adding it to a hub does this too."""
        _ = self.layout
        return self

    def to_mermaid(self) -> str:
        """Returns a drawing of it, as a Mermaid flowchart."""
        return mermaid.draw(self.layout)

    def as_tool(self) -> Tool:
        """Returns a tool that runs it. What it spends counts towards the run that calls it."""
        return RunnableAsTool(self)

    def use_engine(self, name: str) -> Self:
        """Has it run on an engine that is registered under the entry point `requisite_hub.engines`."""
        _engine_class(name)
        self.engine = name
        return self

    def use_langgraph(self) -> Self:
        """Has it run on LangGraph, with the same results."""
        return self.use_engine("langgraph")

    def use_native(self) -> Self:
        """Has it run on the hub's own engine, which is the default."""
        return self.use_engine("native")

    def stream(self, prompt: Any = "", **options: Unpack[RunOptions]) -> Iterator[Update | RunResult[T]]:
        """Runs, and yields an `Update` as each node finishes, and last the result. Leaving early ends a plain run."""
        return batches.iterate(self.listen(prompt, dict(options), listening.updates, answers=True, agents=False))

    def astream(self, prompt: Any = "", **options: Unpack[RunOptions]) -> AsyncIterator[Update | RunResult[T]]:
        """Does what `stream` does, in async code."""
        return batches.aiterate(self.listen(prompt, dict(options), listening.updates, answers=True, agents=False))

    @contextlib.contextmanager
    def _visit(self, purpose: str) -> Iterator[None]:
        """A workflow may be a step of itself. The limit on depth ends such a run, and this ends a walk through it."""
        self._visiting.add(purpose)
        try:
            yield
        finally:
            self._visiting.discard(purpose)

    def _takes_every_step(self) -> bool:
        """Returns whether it cannot finish without each of its parts."""
        return False

    def scope(self, runner: Runner) -> Scope:
        if self._scope_is_fixed:
            return self._scope
        if "scope" in self._visiting:
            return _NOTHING
        with self._visit("scope"):
            scopes = dict.fromkeys([scope for part in self.parts() for scope in part.scopes(runner)])
        requires = tuple(dict.fromkeys(name for scope in scopes for name in scope.requires))
        own = tuple(dict.fromkeys(tool for scope in scopes for tool in scope.own))
        members = tuple(dict.fromkeys(member for scope in scopes for member in scope.members))
        starts = tuple(dict.fromkeys(name for scope in scopes for name in scope.starts if self._takes_every_step()))
        known = self._scope
        if (requires, own, members, starts) != (known.requires, known.own, known.members, known.starts):
            self._scope = Scope(requires, own, members, starts=starts)
        # An agent or workflow among its steps may yet be given more. Its own functions and calls may not.
        self._scope_is_fixed = all(part.has_fixed_scope for part in self.parts())
        return self._scope

    def describe_definition(self) -> Json:
        """The engine is left out: all ask for the same steps."""
        if "definition" in self._visiting:
            return super().describe_definition()
        with self._visit("definition"):
            return {**super().describe_definition(), **self.layout.describe()}

    def mapped(self) -> Iterator[Runnable]:
        if "maps" in self._visiting:
            return iter(())
        with self._visit("maps"):
            return iter([item for part in self.parts() for item in part.mapped()])

    def members(self) -> Iterable[tuple[str, Runnable]]:
        return [(runnable.name, runnable) for part in self.parts() for runnable in part.runnables()]

    def _input_schema(self) -> Json:
        if self._input is None:
            return publishing.PROMPT_INPUT
        schema = self._input.schema
        if self.remember:
            return {**schema, "properties": {"conversation": publishing.CONVERSATION, **schema["properties"]}}
        return schema

    def read_call(self, arguments: Json, meta: Json) -> tuple[str, Json]:
        if self._input is None:
            return super().read_call({"prompt": "", **arguments}, meta)
        options = self._options_in(meta)
        given = dict(arguments)
        if self.remember and "conversation" in given and "conversation" not in self._input.schema["properties"]:
            options["session_id"] = given.pop("conversation")
        return self._read(given, options), options

    def _read(self, prompt: Any, options: Json) -> str:
        if self._input:
            given = self._input.read(prompt)
            if "key" in options:  # The state may differ for the very same call, as where a default is the time.
                options["stated"] = files.fingerprint(as_stated([prompt, options.get("state")]))
            options["state"] = {**options.get("state", {}), **given}
            return text_of(given.get("prompt", given))
        if isinstance(prompt, Mapping):
            options["state"] = {**options.get("state", {}), **prompt}
            return text_of(prompt.get("prompt"))
        if not isinstance(prompt, str):
            raise ConfigError(
                f"A workflow starts from a prompt or a dict, not from a {type(prompt).__name__}. "
                "To start it from one of those, give it that type as input=."
            )
        return prompt

    async def _begin(self, prompt: Any, options: Json, *, as_host: bool = False) -> RunResult:
        self.compile()
        return await super()._begin(prompt, options, as_host=as_host)

    async def execute(
        self,
        prompt: str,
        run: Run,
        *,
        state: Json | None = None,
        session_id: str | None = None,
        budget_usd: float | None = None,
        read_only: bool = False,
        output: Any = None,
        **others: Any,
    ) -> RunResult:
        self._checked(others)
        layout = self.layout
        kind = self.output if output is None else output
        run.ledger.limit(self.budget_usd if budget_usd is None else budget_usd)
        run.session_id = run.session_id or session_id or None
        if read_only:
            run.context.profile = narrowed(run.context.profile, READ_ONLY)
        if self.engine not in layout.engines:
            layout.engines[self.engine] = _engine_class(self.engine)(layout)
        execution = Execution(layout, self._first_state(prompt, state), Branch(run, session_id, kind))
        cut = asyncio.timeout(None)  # One that is moved to now cancels just its block.

        def interrupt() -> None:
            if not (execution.halted or cut.expired()):
                cut.reschedule(0)

        with self._executing(run, execution.result, interrupt):
            try:
                async with cut:
                    if session_id and any(self.members()):
                        await conversation_of(run.runner, None, run.context.caller.id, run.name, session_id).enclose(
                            run
                        )
                    remembered = Remembered(run, session_id, self.remember) if self.remember and session_id else None
                    if remembered:
                        execution.put_under(await remembered.load())
                    first = execution.state.copy()
                    await layout.engines[self.engine].run(execution)
                    result = execution.result()
                    if kind is not None:
                        give_output(result, kind, self.name, first, execution.state)
                    if remembered:
                        await remembered.save(execution.state)
                return result
            except (Halted, TimeoutError) as error:
                if isinstance(error, TimeoutError) and not cut.expired():
                    raise
                return execution.result("stopped")
            finally:
                execution.tell()
                execution.halted = True

    def _first_state(self, prompt: str, given: Json | None) -> Json:
        if given is None and self._input:  # It is a step of another workflow.
            given = self._input.read(prompt)
        state = {"prompt": prompt} if prompt or given is None else {}
        state |= given or {}
        if reducers := self.layout.reducers:
            lists: Json = {key: [] for key, reducer in reducers.items() if reducer is append}
            # A reducer may change its first argument, which must not be the caller's.
            state = lists | state | {key: copy.copy(state[key]) for key in reducers if key in state}
        return state

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.name!r})"


_NOTHING = Scope()


def _engine_class(name: str) -> type[Engine]:
    engines = plugins.registered("engines")
    if name not in engines:
        raise ConfigError(
            f"There is no engine '{name}'.{did_you_mean(name, engines) or f' Use one of: {list(engines)}.'}"
        )
    try:
        kind: type[Engine] = engines[name].load()
    except ImportError as error:
        if name == "langgraph":
            raise ConfigError(missing_extra("The langgraph engine", "langgraph")) from error
        raise ConfigError(f"The {name} engine is not installed: it needs {error.name}.") from error
    return kind


def check_count(name: str, count: int | None) -> None:
    if count is not None and (type(count) is not int or count < 1):
        raise ConfigError(f"{name} must be a whole number of at least 1, not {count!r}.")
