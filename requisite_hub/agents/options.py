"""What an agent is made with: the keywords, their defaults, and their checks."""

from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass
from typing import Any, Literal, TypedDict

from requisite_hub._runtime.codec import Json
from requisite_hub.agents.asking import Approver, Asker
from requisite_hub.agents.history import HistoryPolicy, Summary, of_settings
from requisite_hub.agents.hooks import Hooks, ToolUse
from requisite_hub.agents.toolbox import Toolbox
from requisite_hub.config.agents import answer_schema, memory_fault
from requisite_hub.core.profiles import Profile
from requisite_hub.core.runs import Runnable
from requisite_hub.errors import ConfigError
from requisite_hub.models.providers import Wanted
from requisite_hub.models.rate_limiter import RateLimiter
from requisite_hub.store.conversations import Conversations
from requisite_hub.tools.context import ToolContext

Instructions = str | Callable[[ToolContext], str | Awaitable[str]]
StrategyName = Literal["react", "single_pass", "plan_and_execute"]
ToolChoice = Literal["auto", "none", "required"]


class AgentOptions(TypedDict, total=False):
    """The keywords of `Agent` and of `clone`, besides `output`."""

    model: Wanted
    """A model as `provider:name`, or a list of them in fallback order. The default is `$MODEL`."""
    provider: str | None
    """The provider of a model whose name has none."""
    instructions: Instructions
    """The system prompt, or a function of the `ToolContext` that gives it once for each run."""
    description: str
    """What those who call the agent as a tool are told."""
    tools: Any
    """Its own tools: functions, skills, agents, workflows, LangChain tools, or what `hub.requires` gave."""
    requires: str | Iterable[str]
    """Capabilities, tool names or patterns of its hub."""
    search: bool
    """Gives the model the search tools in place of the list."""
    code: bool
    """Lets the model make many calls from one short program, with `hub_code`."""
    strategy: StrategyName | Callable[[Any], Awaitable[str]]
    """How it spends its turns. The default is `react`."""
    max_iterations: int
    """Turns of the model, after which the run raises `LimitError`. The default is 10."""
    temperature: float | None
    """The default is the provider's."""
    max_tokens: int | None
    """A limit on each turn's answer."""
    effort: str | None
    """How hard a reasoning model thinks, such as `low` or `high`."""
    tool_choice: ToolChoice
    """`required` makes the model call a tool in its first turn, and `none` never lets it."""
    extra: Json | None
    """Further keys for each request to the provider."""
    rate_limiter: RateLimiter | None
    """Paces its model calls. Agents that share one limiter share its rate."""
    budget_usd: float | None
    """A limit on what each run, and all inside it, may spend."""
    max_result_chars: int
    """A longer tool result is cut for the model, which can page through the rest. The default is 40,000."""
    policy: str | Profile | Callable[[ToolUse], Any] | None
    """A profile's name, or a function of each call. It can only take away from what the caller may do."""
    approve: Approver | None
    """A function that is asked about calls which need approval."""
    ask: Asker | None
    """A function that answers its tools' questions when there is no host."""
    hooks: Hooks | Iterable[Hooks]
    """Code that watches, changes or refuses what a run does."""
    memory: str | Conversations | None
    """Where its conversations are kept: `store`, `process`, an address, or a `Conversations`."""
    history: HistoryPolicy | Iterable[HistoryPolicy] | Json
    """Policies that shorten what the model is sent of a long conversation."""
    durable: bool
    """Checkpoints each step, so that a run outlives a crash and can wait for days."""
    wait: float
    """Seconds that its tool waits for a durable run, before it returns the run's id. The default is 45."""


@dataclass(eq=False, repr=False, kw_only=True)
class AgentSetup:
    """An agent's options, checked. The loop reads these, and needs nothing else of the agent."""

    name: str
    output: Any = None
    model: Wanted = None
    provider: str | None = None
    instructions: Instructions = ""
    description: str = ""
    toolbox: Toolbox
    strategy: str | Callable[[Any], Awaitable[str]] = "react"
    max_iterations: int = 10
    temperature: float | None = None
    max_tokens: int | None = None
    effort: str | None = None
    tool_choice: ToolChoice = "auto"
    extra: Json | None = None
    rate_limiter: RateLimiter | None = None
    budget_usd: float | None = None
    max_result_chars: int = 40_000
    policy: str | Profile | Callable[[ToolUse], Any] | None = None
    approve: Approver | None = None
    ask: Asker | None = None
    hooks: tuple[Hooks, ...] = ()
    memory: str | Conversations | None = None
    history: tuple[HistoryPolicy, ...] = ()
    durable: bool = False
    wait: float = Runnable.wait

    def __post_init__(self) -> None:
        self.hooks = tuple(self.hooks) if isinstance(self.hooks, Iterable) else (self.hooks,)
        if isinstance(self.output, dict):
            self.output = answer_schema(self.output)
        self.history = _policies(self.history)
        if fault := self._fault():
            raise ConfigError(f"Agent '{self.name}': {fault}")

    def _fault(self) -> str | None:
        if not (isinstance(self.instructions, str) or callable(self.instructions)):
            return "instructions takes text, or a function of the ToolContext that returns text."
        if not all(type(count) is int and count > 0 for count in (self.max_iterations, self.max_result_chars)):
            return "max_iterations and max_result_chars must be 1 or more."
        if not isinstance(self.durable, bool):
            return "durable is True or False."
        if self.tool_choice not in ("auto", "none", "required"):
            return "tool_choice is auto, none or required."
        if not isinstance(self.extra, dict | None):
            return "extra takes a dictionary of keys for the provider's request."
        if not isinstance(self.rate_limiter, RateLimiter | None):
            return "rate_limiter takes a RateLimiter, such as RateLimiter(per_minute=15)."
        if not all(callback is None or callable(callback) for callback in (self.approve, self.ask)):
            return "approve and ask take functions. To have a tool wait for approval, make it DANGEROUS."
        if not all(isinstance(each, Hooks) for each in self.hooks):
            return "hooks takes Hooks objects, such as Hooks(before_tool=function)."
        if not (isinstance(self.policy, str | Profile | None) or callable(self.policy)):
            return "policy takes a profile's name, or a function of the call."
        if not all(isinstance(each, HistoryPolicy) for each in self.history):
            return "history takes policies from requisite_hub.agents.history, such as LastMessages(20)."
        if isinstance(self.memory, Conversations | None):
            return None
        return memory_fault(self.memory if isinstance(self.memory, str) else "")


def _policies(given: Any) -> tuple[HistoryPolicy, ...]:
    if isinstance(given, dict):
        return tuple(of_settings(given))
    policies = given if isinstance(given, Iterable) else [given]
    # A summary counts messages from the start of the conversation, so it has to see all of it.
    return tuple(sorted(policies, key=lambda policy: not isinstance(policy, Summary)))
