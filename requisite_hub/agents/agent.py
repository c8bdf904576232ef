"""An agent: a model, its instructions, and what it may reach."""

import copy
import inspect
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterable, Iterator
from typing import Any, Self, TypeVar

from requisite_hub._runtime import portal
from requisite_hub._runtime.codec import Json
from requisite_hub.agents import execution, history, listening
from requisite_hub.agents.asking import Approver, Asker
from requisite_hub.agents.events import AgentEvent, Step
from requisite_hub.agents.hooks import Hooks, ToolUse
from requisite_hub.agents.loop import Loop
from requisite_hub.agents.memory import Conversation, messages_of
from requisite_hub.agents.shared import shared_of
from requisite_hub.agents.strategies import STRATEGIES, Strategy
from requisite_hub.agents.toolbox import RunnableAsTool, Toolbox
from requisite_hub.config.agents import memory_fault
from requisite_hub.core.context import Scope
from requisite_hub.core.profiles import Profile
from requisite_hub.core.runs import Run, Runnable, Runner, RunResult
from requisite_hub.core.tools import Tool
from requisite_hub.errors import ConfigError, HubError, did_you_mean
from requisite_hub.models import batches
from requisite_hub.models.messages import Message
from requisite_hub.models.providers import Wanted
from requisite_hub.store.conversations import Conversations

T = TypeVar("T")
_Policy = history.HistoryPolicy


class Agent(Runnable):
    """docs/agents.md describes each option, and those of a run."""

    kind = "agent"

    def __init__(
        self,
        name: str,
        *,
        model: Wanted = None,
        provider: str | None = None,
        instructions: str = "",
        description: str = "",
        tools: Any = (),
        requires: Iterable[str] = (),
        search: bool = False,
        strategy: str | Strategy = "react",
        max_iterations: int = 10,
        output: Any = None,
        temperature: float | None = None,
        max_tokens: int | None = None,
        effort: str | None = None,
        budget_usd: float | None = None,
        max_result_chars: int = 40_000,
        policy: str | Profile | Callable[[ToolUse], Any] | None = None,
        approve: Approver | None = None,
        ask: Asker | None = None,
        hooks: Hooks | Iterable[Hooks] = (),
        memory: str | Conversations | None = None,
        history: _Policy | Iterable[_Policy] | Json = (),
        durable: bool = False,
        wait: float = Runnable.wait,
    ) -> None:
        self.name, self.description, self.instructions = name, description, instructions
        self.model, self.provider, self.output, self.budget_usd = model, provider, output, budget_usd
        self.temperature, self.max_tokens, self.effort = temperature, max_tokens, effort
        self.strategy, self.max_iterations, self.max_result_chars = strategy, max_iterations, max_result_chars
        self.policy, self.approve, self.ask = policy, approve, ask
        self.memory, self.durable, self.wait = memory, durable, wait
        self.hooks = tuple(hooks) if isinstance(hooks, Iterable) else (hooks,)
        self.history = _policies(history)
        self.toolbox = Toolbox(tools, (requires,) if isinstance(requires, str) else tuple(requires), search)
        self.binding = self.toolbox.binding
        self._listener: listening.Listener | None = None
        self._running: set[Loop] = set()
        if fault := self._fault():
            raise ConfigError(f"Agent '{name}': {fault}")

    def _fault(self) -> str | None:
        if isinstance(self.strategy, str) and self.strategy not in STRATEGIES:
            return f"there is no strategy '{self.strategy}'. Use {', '.join(STRATEGIES)} or an async function."
        if self.max_iterations < 1 or self.max_result_chars < 1:
            return "max_iterations and max_result_chars must be 1 or more."
        if not all(isinstance(each, Hooks) for each in self.hooks):
            return "hooks takes Hooks objects, such as Hooks(before_tool=function)."
        if not (self.policy is None or isinstance(self.policy, str | Profile) or callable(self.policy)):
            return "policy takes a profile's name, or a function of the call."
        if not all(isinstance(each, _Policy) for each in self.history):
            return "history takes policies from requisite_hub.agents.history, such as LastMessages(20)."
        return memory_fault(self.memory) if isinstance(self.memory, str) else None

    @property
    def full_instructions(self) -> str:
        """With those of its skills."""
        return "\n\n".join(filter(None, (self.instructions, *self.toolbox.instructions)))

    def requires(self, *capabilities: str) -> Self:
        self.toolbox = self.toolbox.requiring(capabilities)
        return self

    def scope(self, runner: Runner) -> Scope:
        return self.toolbox.scope(runner)

    def clone(self, **changes: Any) -> Self:
        """A copy on the same hub, with some options changed."""
        toolbox = self.toolbox
        kept: Json = {"tools": toolbox.given, "requires": toolbox.requires, "search": toolbox.search}
        options = {name: getattr(self, name) for name in _OPTIONS if name not in kept}
        twin = copy.copy(self)
        Agent.__init__(twin, **options | kept | changes)
        twin.binding = (twin.binding if "tools" in changes else None) or self.binding
        if not changes.keys() & kept.keys():
            twin.toolbox = toolbox
        return twin

    def as_tool(self, name: str | None = None, description: str | None = None) -> Tool:
        """A tool that gives the agent a task. What it spends counts towards the run that calls it."""
        changed = name or description
        return RunnableAsTool(
            self.clone(name=name or self.name, description=description or self.description) if changed else self
        )

    def describe_definition(self) -> Json:
        strategy = self.strategy if isinstance(self.strategy, str) else getattr(self.strategy, "__qualname__", "own")
        return super().describe_definition() | {
            "instructions": self.full_instructions,
            "strategy": strategy,
            "requires": list(self.toolbox.requires),
            "tools": self.toolbox.names,
            "history": [
                [type(policy).__name__, *(value for value in vars(policy).values() if type(value) is int)]
                for policy in self.history
            ],
            "max_result_chars": self.max_result_chars,
            "typed": self.output is not None,
        }

    async def execute(self, prompt: str, run: Run, **options: Any) -> RunResult:
        for option in options.keys() - set(execution.OPTIONS):
            hint = did_you_mean(option, execution.OPTIONS) or f" There are: {', '.join(execution.OPTIONS)}."
            raise ConfigError(f"A run has no option '{option}'.{hint}")
        if not isinstance(prompt, str):
            raise ConfigError("The prompt must be text. Pass a history as messages=[...].")
        return await execution.execute(self, prompt, run, self._listener, self._running, **options)

    def listen(
        self, prompt: str, options: Json, pick: listening.Pick[T], *, pieces: bool = True, one_step: bool = False
    ) -> AsyncGenerator[list[T], None]:
        """A run's events in batches, on the hub's loop. The methods below are made of this."""
        twin = copy.copy(self)
        twin._listener = listener = listening.Listener(pieces=pieces, one_step=one_step)
        twin.binding = self.binding or self.default_binding()
        return listener.batches(lambda: twin.arun(prompt, **options), pick)

    def events(self, prompt: str = "", **options: Any) -> Iterator[AgentEvent]:
        """All that happens in a run, ending with `Finished`. Leaving early ends the run."""
        return batches.iterate(self.listen(prompt, options, listening.every))

    def aevents(self, prompt: str = "", **options: Any) -> AsyncIterator[AgentEvent]:
        return batches.aiterate(self.listen(prompt, options, listening.every))

    def stream(self, prompt: str = "", **options: Any) -> Iterator[str]:
        """The model's words as it writes them."""
        return batches.iterate(self.listen(prompt, options, listening.Words()))

    def astream(self, prompt: str = "", **options: Any) -> AsyncIterator[str]:
        return batches.aiterate(self.listen(prompt, options, listening.Words()))

    def steps(self, prompt: str = "", **options: Any) -> Iterator[Step]:
        """Each turn with its calls. The next is not taken until it is asked for."""
        return batches.iterate(self.listen(prompt, options, listening.steps, pieces=False))

    def asteps(self, prompt: str = "", **options: Any) -> AsyncIterator[Step]:
        return batches.aiterate(self.listen(prompt, options, listening.steps, pieces=False))

    async def astep(self, prompt: str = "", **options: Any) -> Step:
        steps = self.listen(prompt, options, listening.steps, pieces=False, one_step=True)
        if taken := [step async for step in batches.aiterate(steps)]:
            return taken[-1]
        raise HubError(f"The run of '{self.name}' ended before it took a step.")

    def step(self, prompt: str = "", **options: Any) -> Step:
        """One turn with its calls. Go on with `messages=step.messages` and no prompt, or with the same `session_id`."""
        return portal.run(self.astep(prompt, **options))

    def stop(self) -> None:
        """End this caller's runs of the agent, from any thread. Each returns what it has, with the status `stopped`."""
        caller = (self.binding or self.default_binding()).context().caller.id

        def stop() -> None:
            for loop in self._running:
                if loop.run.context.caller.id == caller:
                    loop.stop()

        portal.apply(stop)

    def _conversation(self, session_id: str) -> Conversation:
        binding = self.binding or self.default_binding()
        shared = shared_of(binding.runner)
        return shared.conversation(self.memory, binding.context().caller.id, self.name, str(session_id))

    async def aconversation(self, session_id: str) -> list[Message]:
        async def load() -> list[Message]:
            return messages_of(await self._conversation(session_id).exchanges())

        return await portal.hop(load())

    def conversation(self, session_id: str) -> list[Message]:
        """All that is stored of one of this caller's conversations."""
        return portal.run(self.aconversation(session_id))

    async def aforget(self, session_id: str) -> None:
        async def clear() -> None:
            conversation = self._conversation(session_id)
            await conversation.store.clear(conversation.key)

        await portal.hop(clear())

    def forget(self, session_id: str) -> None:
        """Delete one of this caller's conversations."""
        portal.run(self.aforget(session_id))

    def __repr__(self) -> str:
        return f"Agent({self.name!r})"


_OPTIONS = tuple(inspect.signature(Agent.__init__).parameters)[1:]


def _policies(given: Any) -> tuple[_Policy, ...]:
    if isinstance(given, dict):
        return tuple(history.of_settings(given))
    policies = given if isinstance(given, Iterable) else [given]
    # A summary counts messages from the start of the conversation, so it has to see all of it.
    return tuple(sorted(policies, key=lambda policy: not isinstance(policy, history.Summary)))
