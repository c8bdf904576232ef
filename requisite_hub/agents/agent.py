"""An agent: a model, its instructions, and what it may reach."""

import copy
from collections.abc import AsyncIterator, Iterable, Iterator
from dataclasses import fields
from typing import Any, Self, Unpack, overload

from typing_extensions import TypeVar

from requisite_hub._runtime import portal
from requisite_hub._runtime.codec import Json
from requisite_hub.agents import execution, listening
from requisite_hub.agents.events import Step
from requisite_hub.agents.memory import Conversation, messages_of
from requisite_hub.agents.options import AgentOptions, AgentSetup
from requisite_hub.agents.startable import RunOptions, Startable
from requisite_hub.agents.strategies import STRATEGIES
from requisite_hub.agents.toolbox import Toolbox
from requisite_hub.core.context import Scope
from requisite_hub.core.requisite_spellings import refuse_unknown
from requisite_hub.core.runs import Run, Runnable, Runner, RunResult
from requisite_hub.core.tools import Tool
from requisite_hub.errors import ConfigError, HubError
from requisite_hub.models import batches
from requisite_hub.models.attachments import File
from requisite_hub.models.messages import Message
from requisite_hub.models.openai_shapes import message_of
from requisite_hub.tools.runnables import RunnableAsTool

T = TypeVar("T", default=Any)
_KEYWORDS = ("name", "output", *AgentOptions.__annotations__)
_OF_TOOLBOX = ("tools", "requires", "search", "code")


class Agent(AgentSetup, Startable[str, T]):
    """A model that works with tools until it has an answer. `output` gives the answer a type: `Agent[Reply]`."""

    kind = "agent"

    @overload
    def __init__(self, name: str, *, output: type[T], **options: Unpack[AgentOptions]) -> None: ...
    @overload
    def __init__(self: "Agent[Any]", name: str, *, output: Any = None, **options: Unpack[AgentOptions]) -> None: ...
    def __init__(self, name: str = "", **options: Any) -> None:
        if not name or not isinstance(name, str) or (":" in name and options.get("model") is None):
            raise ConfigError("An agent's first argument is its name, as in Agent('clerk', model='openai:…').")
        refuse_unknown(f"Agent '{name}'", options, _KEYWORDS)
        requires = options.pop("requires", ())
        toolbox = Toolbox(
            options.pop("tools", ()),
            (requires,) if isinstance(requires, str) or callable(requires) else tuple(requires or ()),
            search=options.pop("search", False),
            code=options.pop("code", False),
        )
        AgentSetup.__init__(self, name=name, toolbox=toolbox, **options)
        if not (callable(self.strategy) or self.strategy in STRATEGIES):
            known = ", ".join(STRATEGIES)
            raise ConfigError(
                f"Agent '{name}': there is no strategy '{self.strategy}'. Use {known} or an async function."
            )
        self.binding = toolbox.binding
        self._running = {}

    def requires(self, *capabilities: str) -> Self:
        """Adds capabilities to those that the agent may reach, and returns the agent."""
        self.toolbox = self.toolbox.requiring(capabilities)
        return self

    @overload
    def clone(self, *, name: str = ..., **changes: Unpack[AgentOptions]) -> Self: ...
    @overload
    def clone(self, *, name: str = ..., output: Any, **changes: Unpack[AgentOptions]) -> "Agent[Any]": ...
    def clone(self, **changes: Any) -> Any:
        """Returns a copy on the same hub, with some options changed."""
        toolbox = self.toolbox
        kept = {field.name: getattr(self, field.name) for field in fields(AgentSetup) if field.name != "toolbox"}
        kept |= {"tools": toolbox.given, "requires": toolbox.requires, "search": toolbox.search, "code": toolbox.code}
        twin = copy.copy(self)
        Agent.__init__(twin, **kept | changes)
        if "tools" not in changes or twin.binding is None or (self.binding and self.binding.user):
            twin.binding = self.binding
        if not changes.keys() & _OF_TOOLBOX:
            twin.toolbox = toolbox
        return twin

    def as_tool(self, name: str | None = None, description: str | None = None) -> Tool:
        """Returns a tool that gives the agent a task. What it spends counts towards the run that calls it."""
        if name or description:
            return RunnableAsTool(self.clone(name=name or self.name, description=description or self.description))
        return RunnableAsTool(self)

    def stream(self, prompt: str = "", *, output: Any = None, **options: Unpack[RunOptions]) -> Iterator[str]:
        """Runs, and yields the model's words as it writes them."""
        return batches.iterate(self.listen(prompt, {"output": output, **options}, listening.Words()))

    def astream(self, prompt: str = "", *, output: Any = None, **options: Unpack[RunOptions]) -> AsyncIterator[str]:
        """Does what `stream` does, in async code."""
        return batches.aiterate(self.listen(prompt, {"output": output, **options}, listening.Words()))

    def steps(self, prompt: str = "", *, output: Any = None, **options: Unpack[RunOptions]) -> Iterator[Step]:
        """Runs, and yields each turn with its calls. The next is not taken until it is asked for."""
        return batches.iterate(self.listen(prompt, {"output": output, **options}, listening.steps, pieces=False))

    def asteps(self, prompt: str = "", *, output: Any = None, **options: Unpack[RunOptions]) -> AsyncIterator[Step]:
        """Does what `steps` does, in async code."""
        return batches.aiterate(self.listen(prompt, {"output": output, **options}, listening.steps, pieces=False))

    def step(self, prompt: str = "", *, output: Any = None, **options: Unpack[RunOptions]) -> Step:
        """Takes one turn with its calls. Go on with `messages=step.messages`, or with the same `session_id`."""
        return portal.run(self.astep(prompt, output=output, **options))

    async def astep(self, prompt: str = "", *, output: Any = None, **options: Unpack[RunOptions]) -> Step:
        """Does what `step` does, in async code."""
        steps = self.listen(prompt, {"output": output, **options}, listening.steps, pieces=False, one_step=True)
        if taken := [step async for step in batches.aiterate(steps)]:
            return taken[-1]
        raise HubError(f"The run of '{self.name}' ended before it took a step.")

    def conversation(self, session_id: str) -> list[Message]:
        """Returns all that is stored of one of this caller's conversations."""
        return portal.run(self.aconversation(session_id))

    async def aconversation(self, session_id: str) -> list[Message]:
        """Does what `conversation` does, in async code."""

        async def load() -> list[Message]:
            return messages_of(await self._conversation(session_id).exchanges())

        return await portal.hop(load())

    def _conversation(self, session_id: str) -> Conversation:
        runner, context = self._context()
        return execution.conversation_of(runner, self.memory, context.caller.id, self.name, session_id)

    def scope(self, runner: Runner) -> Scope:
        return self.toolbox.scope(runner)

    def members(self) -> Iterable[tuple[str, Runnable]]:
        return [(runnable.name, runnable) for runnable in self.toolbox.runnables]

    def describe_definition(self) -> Json:
        return super().describe_definition() | {
            "instructions": "\n\n".join(filter(None, (_named(self.instructions), *self.toolbox.instructions))),
            "strategy": _named(self.strategy),
            "requires": list(self.toolbox.requires),
            "tools": self.toolbox.names,
            "history": [
                [type(policy).__name__, *(value for value in vars(policy).values() if type(value) is int)]
                for policy in self.history
            ],
            "max_result_chars": self.max_result_chars,
            "typed": self.output is not None,
        }

    def _read(self, prompt: Any, options: Json) -> str:
        if not isinstance(prompt, str):
            raise ConfigError("The prompt must be text. Pass a history as messages=[...].")
        return prompt

    async def _stored(self, options: Json) -> Json:
        stored = dict(options)
        if "messages" in stored:
            stored["messages"] = [message_of(message).to_json() for message in stored["messages"]]
        if "images" in stored or "files" in stored:
            # They are read now, since the hub that goes on with the run may not have them.
            images = await portal.in_thread(Message.user, "", stored.pop("images", ()))
            files = await portal.in_thread(File.each, stored.get("files", ()))
            stored["files"] = [file.to_json() for file in (*File.each(images.images), *files)]
        if isinstance(stored.get("model"), tuple):
            stored["model"] = list(stored["model"])
        return await super()._stored(stored)

    def around(self, run: Run) -> Run:
        if self.hooks or self.approve or callable(self.policy):
            run.guards = (*run.guards, self)
        return execution.as_agent(self, run)

    async def execute(self, prompt: str, run: Run, **options: Any) -> RunResult:
        work = execution.AgentExecution(self, self.around(run), **options)
        with self._executing(work.run, work.result_so_far, work.loop.stop):
            return await work.converse(prompt)

    def __repr__(self) -> str:
        return f"Agent({self.name!r})"


def _named(option: object) -> str:
    return option if isinstance(option, str) else getattr(option, "__qualname__", "own")
