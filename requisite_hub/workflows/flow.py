"""What workflows, graphs and teams share: each is laid out as a graph, which an engine runs."""

import copy
from abc import abstractmethod
from collections.abc import AsyncGenerator, AsyncIterator, Iterable, Iterator, Mapping
from typing import Any, Self

from requisite_hub._runtime import plugins, portal
from requisite_hub._runtime.codec import Json
from requisite_hub.config.schedules import ScheduleSettings
from requisite_hub.core.context import Scope
from requisite_hub.core.runs import Run, Runnable, Runner, RunResult
from requisite_hub.errors import ConfigError, did_you_mean, missing_extra
from requisite_hub.workflows import mermaid
from requisite_hub.workflows.execution import Execution
from requisite_hub.workflows.jobs import Job
from requisite_hub.workflows.layout import Layout, append
from requisite_hub.workflows.nodes import Node
from requisite_hub.workflows.steps import Branch, WorkflowStep
from requisite_hub.workflows.templates import text_of
from requisite_hub.workflows.walk import Engine
from requisite_hub.workflows.watch import Update

Input = str | Mapping[str, Any]
"""A prompt, or the state to start from."""


class Flow(Runnable):
    kind = "workflow"

    def __init__(
        self,
        name: str,
        *,
        description: str = "",
        durable: bool = False,
        wait: float | None = None,
        budget_usd: float | None = None,
        schedule: Mapping[str, Any] | ScheduleSettings | None = None,
    ) -> None:
        self.name, self.description, self.durable, self.budget_usd = name, description, durable, budget_usd
        self.wait, self.engine = self.wait if wait is None else wait, "native"
        if schedule is not None:
            if not durable:
                raise ConfigError(f"Workflow '{name}' has a schedule, so it must be durable. Add durable=True.")
            self.schedule = ScheduleSettings.from_python(f"The schedule of '{name}'", dict(schedule))
        self._built: list[Layout] = []
        """Empty until it is built. A list, so that the copies which are bound to callers build it once for all."""
        self._scope, self._scoping, self._describing = Scope(), False, False

    @abstractmethod
    def lay_out(self) -> Layout: ...

    @abstractmethod
    def parts(self) -> Iterable[WorkflowStep | Node]:
        """All that it may run, even while it is unfinished."""

    def changed(self, added: WorkflowStep | Node | None = None) -> Self:
        self._built = []
        self.binding = self.binding or (added.binding if added else None)
        return self

    @property
    def layout(self) -> Layout:
        if not self._built:
            self._built.append(self.lay_out().check())
        return self._built[0]

    def compile(self) -> Self:
        """Raise `ConfigError` if it cannot work. Running it, drawing it or adding it to a hub does this too."""
        _ = self.layout
        return self

    def to_mermaid(self) -> str:
        return mermaid.draw(self.layout)

    def use_engine(self, name: str) -> Self:
        """Run on an engine that is registered under the entry point `requisite_hub.engines`."""
        _engine_class(name)
        self.engine = name
        return self

    def use_langgraph(self) -> Self:
        return self.use_engine("langgraph")

    def use_native(self) -> Self:
        return self.use_engine("native")

    def scope(self, runner: Runner) -> Scope:
        if self._scoping:  # It is a step of itself. The limit on depth ends that, if nothing else does.
            return _NOTHING
        self._scoping = True
        try:
            scopes = dict.fromkeys([scope for part in self.parts() for scope in part.scopes(runner)])
        finally:
            self._scoping = False
        requires = tuple(dict.fromkeys(name for scope in scopes for name in scope.requires))
        own = tuple(dict.fromkeys(tool for scope in scopes for tool in scope.own))
        members = tuple(dict.fromkeys(member for scope in scopes for member in scope.members))
        if (requires, own, members) != (self._scope.requires, self._scope.own, self._scope.members):
            self._scope = Scope(requires, own, members)
        return self._scope

    def describe_definition(self) -> Json:
        """The engine is left out: all ask for the same steps."""
        if self._describing:
            return super().describe_definition()
        self._describing = True
        try:
            return {**super().describe_definition(), **self.layout.describe()}
        finally:
            self._describing = False

    async def execute(self, prompt: str, run: Run, **options: Any) -> RunResult:
        layout, given = self.layout, options.pop("state", None)
        branch = Branch(run, options.pop("session_id", None))
        if options:
            raise ConfigError(f"A workflow's run takes no '{next(iter(options))}'. It takes state and session_id.")
        if self.budget_usd is not None:
            run.ledger.budget_usd = self.budget_usd
        if self.engine not in layout.engines:
            layout.engines[self.engine] = _engine_class(self.engine)(layout)
        state = {"prompt": prompt} if given is None else {**({"prompt": prompt} if prompt else {}), **given}
        lists: Json = {key: [] for key, reducer in layout.reducers.items() if reducer is append}
        # A reducer may change its first argument, which must not be the caller's.
        copies = {key: copy.copy(state[key]) for key in layout.reducers if key in state}
        execution = Execution(layout, lists | state | copies, branch)
        try:
            await layout.engines[self.engine].run(execution)
            return execution.result()
        finally:
            execution.tell()
            execution.halted = True

    def _job(self, prompt: Input, options: Json, *, streaming: bool = False) -> Job:
        binding = self.binding or self.default_binding()
        if isinstance(prompt, Mapping):
            options = {**options, "state": dict(prompt)}
            prompt = text_of(prompt.get("prompt"))
        elif not isinstance(prompt, str):
            raise ConfigError(f"A workflow starts from a prompt or a dict, not from a {type(prompt).__name__}.")
        return Job(binding.runner.run(self.compile(), prompt, binding.context(), **options), streaming=streaming)

    async def _attend(self, prompt: Input, options: Json) -> RunResult:
        return await self._job(prompt, options).attend()

    async def arun(self, prompt: Input = "", **options: Any) -> RunResult:
        """The result's `output` is the last state. If a step has a question, the result is a `Paused`."""
        return await portal.hop(self._attend(prompt, options))

    def run(self, prompt: Input = "", **options: Any) -> RunResult:
        return portal.run(self._attend(prompt, options))

    async def _start(self, prompt: Input, options: Json) -> Job:
        return self._job(prompt, options)

    async def astart(self, prompt: Input = "", **options: Any) -> Job:
        """Run in the background."""
        return await portal.hop(self._start(prompt, options))

    def start(self, prompt: Input = "", **options: Any) -> Job:
        return portal.run(self._start(prompt, options))

    async def _follow(self, prompt: Input, options: Json) -> AsyncGenerator[Update | RunResult, None]:
        items = self._job(prompt, options, streaming=True).follow()
        try:
            async for item in items:
                yield item
        finally:
            await items.aclose()

    def astream(self, prompt: Input = "", **options: Any) -> AsyncIterator[Update | RunResult]:
        """An `Update` as each node finishes, and last the result. Closing it early stops the run."""
        return portal.aiterate(self._follow(prompt, options))

    def stream(self, prompt: Input = "", **options: Any) -> Iterator[Update | RunResult]:
        return portal.iterate(self._follow(prompt, options))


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
