"""History policies: what a model is shown of a long conversation or run. None parts a tool call from its result."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, Protocol

from requisite_hub._runtime.codec import Json
from requisite_hub.agents.shared import shared_of
from requisite_hub.core.effects import step_with_effects
from requisite_hub.core.home import Inside
from requisite_hub.core.runs import Run
from requisite_hub.errors import ConfigError
from requisite_hub.models.errors import ModelError
from requisite_hub.models.estimates import tokens_in
from requisite_hub.models.estimates import tokens_of as tokens_of
from requisite_hub.models.messages import Message, Model

Summariser = str | Model | Sequence[str | Model] | None
_KEPT_OF_OLD_RESULT = 200
_SUMMARISED_AT_ONCE = 50_000
_SUMMARY = "[A summary of earlier messages]\n"
_SUMMARISE = (
    "Summarise the transcript below for an assistant that will go on from it. Keep facts, names, numbers, decisions, "
    "artifact ids, what has been done and what is left. Reply with the summary alone.\n\n"
)


class Shortener(Protocol):
    def shorten(self, result: Message, limit: int) -> Message:
        """Keeps a result's whole text as an artifact, and returns what stands for it."""


class HistoryContext(Protocol):
    """An agent's loop, as a policy sees it."""

    prompt: str
    summary: tuple[str, int]
    """Of the conversation, and how many of its messages that covers."""

    @property
    def run(self) -> Run:
        """Returns the run that the history is for."""

    @property
    def calls(self) -> Shortener:
        """Returns what keeps the run's artifacts."""

    async def aside(self, *messages: Message | str, model: Summariser = None) -> str:
        """Asks a model something outside the history: the run's own, unless another is named."""


def transcript(messages: Sequence[Message]) -> str:
    return "\n".join(
        f"{message.role}: {message.content}" + "".join(f" [calls {c.name} {c.arguments}]" for c in message.tool_calls)
        for message in messages
    )


def summary_message(summary: str) -> Message:
    return Message.user(_SUMMARY + summary)


def _tail(messages: Sequence[Message], limit: int, size: Callable[[Message], int]) -> list[Message]:
    """The latest messages that fit. They open with what the user asked, even if some of what followed is left out."""
    spent = 0
    start = len(messages)
    while start and spent + size(messages[start - 1]) <= limit:
        start -= 1
        spent += size(messages[start])
    asked = next((index for index in range(start, len(messages)) if messages[index].role == "user"), None)
    if start == 0 or asked is not None:
        return list(messages[asked if start else 0 :])
    question = [message for message in messages[:start] if message.role == "user"][-1:]
    spent += sum(map(size, question))
    while start < len(messages) and (spent > limit or messages[start].role == "tool"):
        spent -= size(messages[start])
        start += 1
    return [*question, *messages[start:]] if start < len(messages) else []


def _exchange_at(messages: Sequence[Message], index: int) -> int:
    """Where the exchange that holds this message starts."""
    return next((start for start in range(min(index, len(messages) - 1), 0, -1) if messages[start].role == "user"), 0)


async def _summarise(
    summary: str, messages: Sequence[Message], loop: HistoryContext, tokens: int, model: Summariser
) -> str:
    """In pieces of `tokens`, since the whole may be what did not fit."""
    text = transcript(messages)
    for start in range(0, len(text), tokens * 4):
        so_far = f"The summary so far: {summary}\n" if summary else ""
        summary = await loop.aside(f"{_SUMMARISE}{so_far}{text[start : start + tokens * 4]}", model=model)
        if not summary.strip():  # It would stand in for those messages for good.
            raise ModelError(f"The model of '{loop.run.name}' wrote an empty summary of the history. Try again.")
    return summary


class HistoryPolicy:
    """Subclass this for a policy of your own. What is stored is never shortened."""

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if type(value) is int and value < 1:
                raise ConfigError(f"{type(self).__name__}: {name} must be 1 or more.")

    async def before_run(self, earlier: list[Message], loop: HistoryContext) -> list[Message]:
        """Choose from the conversation before this run's prompt, which is `loop.prompt`."""
        return earlier

    async def before_turn(self, messages: list[Message], loop: HistoryContext) -> list[Message]:
        """Shorten all that the model is about to be sent, as a new list."""
        return messages


@dataclass(frozen=True)
class LastMessages(HistoryPolicy):
    """Shows the model at most `count` of the messages before the prompt."""

    count: int

    async def before_run(self, earlier: list[Message], loop: HistoryContext) -> list[Message]:
        return _tail(earlier, self.count, lambda _: 1)


@dataclass(frozen=True)
class TokenBudget(HistoryPolicy):
    """Shows the model as many of the messages before the prompt as fit in about `tokens`."""

    tokens: int

    async def before_run(self, earlier: list[Message], loop: HistoryContext) -> list[Message]:
        return _tail(earlier, self.tokens, tokens_in)


@dataclass(frozen=True)
class Summary(HistoryPolicy):
    """Once more than `after` messages are not summarised, all but the latest half of those are."""

    after: int = 40
    model: Summariser = None
    """The model that writes the summary, such as a cheaper one. None is the agent's own."""

    async def before_run(self, earlier: list[Message], loop: HistoryContext) -> list[Message]:
        summary, covered = loop.summary
        if len(earlier) - covered > self.after:
            end = _exchange_at(earlier, len(earlier) - self.after // 2)
            if end > covered:
                summary = await _summarise(summary, earlier[covered:end], loop, _SUMMARISED_AT_ONCE, self.model)
                loop.summary = summary, end
                covered = end
        return earlier[covered:]


@dataclass(frozen=True)
class Recall(HistoryPolicy):
    """Shows the exchanges that hold the last `keep` messages, and the `limit` older ones most like the prompt."""

    limit: int = 3
    keep: int = 6
    embedder: Any = None
    _texts: list[Any] = field(default_factory=list, init=False, repr=False, compare=False)

    async def before_run(self, earlier: list[Message], loop: HistoryContext) -> list[Message]:
        recent = _exchange_at(earlier, len(earlier) - self.keep)
        starts = [index for index in range(recent) if index == 0 or earlier[index].role == "user"]
        older = [earlier[start:end] for start, end in pairwise([*starts, recent])]
        if len(older) <= self.limit:
            return earlier

        async def rank(inside: Run) -> Json:
            from requisite_hub.knowledge.recall import SimilarTexts

            if not self._texts:
                # Kept, with the vectors that it has made.
                self._texts.append(SimilarTexts(self.embedder, shared_of(loop.run.runner).config))
            with Inside(inside.context.but(run=inside), self):  # Its embeddings are charged to the step.
                return {"best": await self._texts[0].rank(loop.prompt, list(map(transcript, older)), self.limit)}

        best = (await step_with_effects(loop.run, "function", "recall", rank, repeatable=True))["best"]
        return [*(message for index in sorted(best) for message in older[index]), *earlier[recent:]]


@dataclass(frozen=True)
class Compaction(HistoryPolicy):
    """Keeps a long run under `tokens`, giving up as little as it can.

    Old tool results become artifacts first, then old turns a summary, and only then are the latest results cut.
    """

    tokens: int = 100_000
    model: Summariser = None
    """The model that writes the summary, such as a cheaper one. None is the agent's own."""

    async def before_turn(self, messages: list[Message], loop: HistoryContext) -> list[Message]:
        if tokens_of(messages) <= self.tokens:
            return messages
        latest = max(index for index, message in enumerate(messages) if message.role != "tool")
        messages = [*_set_aside(messages[:latest], loop, _KEPT_OF_OLD_RESULT), *messages[latest:]]
        # Well under the limit, or each turn would compact again and spoil the provider's cache.
        if tokens_of(messages) > self.tokens * 3 // 4:
            messages = await self._summarised(messages, latest, loop)
        if tokens_of(messages) > self.tokens:
            results = sum(message.role == "tool" for message in messages) or 1
            messages = _set_aside(messages, loop, max(self.tokens * 2 // results, _KEPT_OF_OLD_RESULT))
        return messages

    async def _summarised(self, messages: list[Message], latest: int, loop: HistoryContext) -> list[Message]:
        """The instructions, the prompt and the latest turn stay word for word."""
        asked = [i for i, m in enumerate(messages) if m.role == "user" and not m.content.startswith(_SUMMARY)][-1:]
        old = [m for i, m in enumerate(messages[:latest]) if m.role != "system" and i not in asked]
        if tokens_of(old) <= self.tokens // 8:
            return messages
        summary = summary_message(await _summarise("", old, loop, max(self.tokens, 1000), self.model))
        system = [message for message in messages[:latest] if message.role == "system"]
        return [*system, summary, *(messages[index] for index in asked if index < latest), *messages[latest:]]


def _set_aside(messages: list[Message], loop: HistoryContext, limit: int) -> list[Message]:
    return [
        loop.calls.shorten(message, limit)
        if message.role == "tool" and len(message.content) > limit + _KEPT_OF_OLD_RESULT
        else message
        for message in messages
    ]


def of_settings(settings: Json) -> list[HistoryPolicy]:
    """From the keys under `history` in the config."""
    kinds: dict[str, Callable[[int], HistoryPolicy]] = {
        "summary": lambda after: Summary(after, settings.get("model")),
        "recall": lambda limit: Recall(limit, embedder=settings.get("embeddings")),
        "last": LastMessages,
        "tokens": TokenBudget,
        "compact": lambda tokens: Compaction(tokens, settings.get("model")),
    }
    if unknown := settings.keys() - {*kinds, "embeddings", "model"}:
        raise ConfigError(f"history has no key '{unknown.pop()}'. Its keys are: {', '.join(kinds)}.")
    if settings.get("model") and settings.get("summary") is None and settings.get("compact") is None:
        raise ConfigError("history has a model, which writes summaries, but neither summary nor compact. Add one.")
    return [kind(settings[key]) for key, kind in kinds.items() if settings.get(key) is not None]
