"""One call of `AI`: a single turn of the model, or with `max_turns`, a run of the agents' loop."""

import contextlib
import functools
import inspect
import itertools
from collections.abc import AsyncGenerator, Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, TypedDict, TypeVar

from requisite_hub._runtime.codec import Json
from requisite_hub.agents.agent import Agent
from requisite_hub.agents.events import Finished, RunEvent, Thinking
from requisite_hub.agents.listening import Words
from requisite_hub.core.charges import admit_charge
from requisite_hub.core.home import ENCLOSING
from requisite_hub.core.runs import Binding, RunResult, ToolHandle
from requisite_hub.core.tools import Tool
from requisite_hub.errors import ConfigError, did_you_mean
from requisite_hub.models import batches
from requisite_hub.models.errors import OutputError
from requisite_hub.models.messages import (
    Delta,
    Files,
    Images,
    Message,
    Model,
    Request,
    Response,
    StopReason,
    ToolCall,
    Usage,
)
from requisite_hub.models.openai_shapes import definition_of, message_of
from requisite_hub.models.structured import Output
from requisite_hub.tools.functions import as_tools

T = TypeVar("T")
Prompt = str | Message | Sequence[Message | Mapping[str, Any]]
_STOPS: dict[str, StopReason] = {"truncated": "length", "refused": "refusal"}


class Options(TypedDict, total=False):
    """The options of one call of `AI`."""

    system: str
    images: Images
    files: Files
    tools: Any
    max_turns: int | None
    tool_choice: Literal["auto", "none", "required"]
    temperature: float | None
    max_tokens: int | None
    effort: str | None
    extra: Json | None


@dataclass(frozen=True)
class ChatResponse:
    """The answer to one call of `AI`."""

    messages: list[Message] = field(repr=False)
    """The history, ending with the answer. Add to it and pass it as the next prompt."""
    usage: Usage
    """Of all turns, as is the cost."""
    cost_usd: float | None
    model: str
    stop_reason: StopReason
    output: Any = None
    """The answer as a `response_model`."""
    tool_calls_executed: Sequence[str] = ()

    @property
    def message(self) -> Message:
        """Returns the answer as a message."""
        return self.messages[-1]

    @property
    def content(self) -> str:
        """Returns the answer's text."""
        return self.message.content

    @property
    def thinking(self) -> str:
        """Returns what the provider showed of the model's reasoning."""
        return self.message.thinking

    @property
    def tool_calls(self) -> tuple[ToolCall, ...]:
        """Returns the calls that the model asks for, which have not been run."""
        return self.message.tool_calls

    def __str__(self) -> str:
        return self.content


class ChatCall:
    def __init__(self, model: Model, binding: Binding | None, prompt: Prompt, options: Json, kind: Any) -> None:
        for name in options.keys() - Options.__annotations__.keys():
            hint = did_you_mean(name, Options.__annotations__) or f" There are: {', '.join(Options.__annotations__)}."
            raise ConfigError(f"There is no option '{name}' here.{hint}")
        self._model = model
        self._binding = binding
        self._kind = kind
        self._output = None if kind is None else Output.of(kind)
        self._tools = list(_each_tool(options.pop("tools", None)))
        self._turns = options.pop("max_turns", None)
        self._messages = _history(
            prompt, options.pop("system", ""), options.pop("images", ()), options.pop("files", ())
        )
        if options.get("tool_choice", "auto") not in ("auto", "none", "required"):
            raise ConfigError("tool_choice is auto, none or required.")
        if self._turns is not None and (self._turns < 1 or any(isinstance(tool, dict) for tool in self._tools)):
            raise ConfigError("To have tools run, give max_turns from 1 up, and functions rather than definitions.")
        self._request = Request(self._messages, output_schema=self._output.schema if self._output else None, **options)

    async def answer(self) -> ChatResponse:
        if self._turns is not None:
            return _of_run(await self._agent().arun("", messages=self._messages))
        request = self._offering()
        return await self._checked(request, await self._respond(request))

    async def _admitted(self) -> Callable[[Response], Response]:
        """Inside a tool, node or hook, a request counts against that call's budget and caller. Returns what charges."""
        charge = None
        if ENCLOSING.get():
            name = self._model.name
            charge = await admit_charge(name, unpriced=None if await self._model.priced() else name)

        def charged(response: Response) -> Response:
            if charge:
                charge.record(response.model or self._model.name, response.usage, response.cost_usd)
            return response

        return charged

    async def _respond(self, request: Request) -> Response:
        charged = await self._admitted()
        return charged(await self._model.respond(request))

    def batches(self, pick: Callable[[Delta | ChatResponse], T | None]) -> AsyncGenerator[list[T], None]:
        """What `pick` makes of each piece, and last of the whole."""
        return batches.read_ahead(self._one_turn(pick)) if self._turns is None else self._run(pick)

    async def _one_turn(self, pick: Callable[[Delta | ChatResponse], T | None]) -> AsyncGenerator[T, None]:
        request = self._offering()
        charged = await self._admitted()
        async with contextlib.aclosing(self._model.stream(request)) as items:
            async for item in items:
                picked = pick(item if isinstance(item, Delta) else await self._checked(request, charged(item)))
                if picked is not None:
                    yield picked

    def _offering(self) -> Request:
        if not self._tools:
            return self._request
        each = (one for tool in self._tools for one in (tool if isinstance(tool, ToolHandle) else [tool]))
        return replace(self._request, tools=[one if isinstance(one, dict) else one.definition for one in each])

    async def _checked(self, request: Request, response: Response) -> ChatResponse:
        """Reads a typed answer, and asks for a repair if it does not fit."""
        messages = [*request.messages, response.message]
        usage = response.usage
        cost = response.cost_usd
        value = None
        for repairs in itertools.count():
            if not self._output or response.message.tool_calls:
                break
            try:
                value = self._output.parse(response.message.content)
                break
            except OutputError as error:
                messages.append(self._output.repair(error, response.stop_reason, repairs))
            response = await self._respond(replace(request, messages=messages[:], tool_choice="none"))
            messages.append(response.message)
            usage += response.usage
            cost = None if cost is None or response.cost_usd is None else cost + response.cost_usd
        return ChatResponse(messages, usage, cost, response.model or self._model.name, response.stop_reason, value)

    def _agent(self) -> Agent:
        wanted = self._request
        agent = Agent(
            "ai",
            model=self._model,
            tools=self._tools,
            max_iterations=self._turns,
            output=self._kind,
            temperature=wanted.temperature,
            max_tokens=wanted.max_tokens,
            effort=wanted.effort,
            tool_choice=wanted.tool_choice,
            extra=wanted.extra,
        )
        agent.binding = agent.binding or self._binding
        return agent

    def _run(self, pick: Callable[[Delta | ChatResponse], T | None]) -> AsyncGenerator[list[T], None]:
        """Calls are left out: they have been run, and a reader of chunks would run them again."""
        words = Words()

        def of_event(event: RunEvent) -> T | None:
            if isinstance(event, Finished):
                return pick(_of_run(event.result))
            if isinstance(event, Thinking):
                return pick(Delta("thinking", event.text))
            return pick(Delta("text", text)) if (text := words(event)) else None

        return self._agent().listen("", {"messages": self._messages}, of_event)


def _of_run(result: RunResult) -> ChatResponse:
    if result.status == "waiting":
        raise ConfigError(f"A tool asked '{result.question}', and a chat cannot wait for an answer. Use an Agent.")
    model = next(step.source or step.name for step in reversed(result.trace) if step.kind == "model")
    stop: StopReason = _STOPS.get(result.status, "end")
    called = result.tool_calls_executed
    return ChatResponse(result.messages, result.usage, result.cost_usd, model, stop, result.output, called)


def _history(prompt: Prompt, system: str, images: Images, files: Files) -> list[Message]:
    if isinstance(prompt, str):
        messages = [Message.user(prompt)]
    else:
        listed = isinstance(prompt, Iterable) and not isinstance(prompt, Mapping)
        messages = list(map(message_of, prompt if listed else [prompt]))  # type: ignore[arg-type]
    if not messages:
        raise ConfigError("The history is empty. Give some text, or at least one message.")
    if images or files:
        last = messages[-1]
        if last.role != "user":
            raise ConfigError("images= and files= go with the last message, which must be the user's.")
        more = Message.user(last.content, images, files)
        messages[-1] = replace(
            last, content=more.content, images=last.images + more.images, files=last.files + more.files
        )
    # A response's `messages` have the instructions in them already.
    return [Message.system(system), *messages] if system and messages[0] != Message.system(system) else messages


def _each_tool(given: Any) -> Iterator[Json | Tool | ToolHandle]:
    if isinstance(given, dict):
        yield definition_of(given)
    elif isinstance(given, list | tuple):
        for item in given:
            yield from _each_tool(item)
    elif isinstance(given, ToolHandle):
        yield given
    elif given is not None:
        yield from _tools_of(given) if inspect.isfunction(given) else as_tools(given)


_tools_of = functools.lru_cache(256)(as_tools)
"""Making a function's schema takes longer than a turn."""
