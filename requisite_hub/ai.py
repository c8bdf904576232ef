"""`AI`: ask a model, with no agent to set up."""

from collections.abc import AsyncIterator, Callable, Iterator
from typing import TYPE_CHECKING, Any, Literal, TypeVar, Unpack, overload

from requisite_hub._runtime import portal
from requisite_hub._runtime.codec import Json
from requisite_hub.agents.chat import ChatCall, ChatResponse, Options, Prompt
from requisite_hub.config.loading import Config
from requisite_hub.errors import ConfigError
from requisite_hub.models import batches
from requisite_hub.models.errors import OutputError
from requisite_hub.models.managed import Adjusted
from requisite_hub.models.messages import Delta, Model
from requisite_hub.models.openai_shapes import Chunks
from requisite_hub.models.providers import Providers, Wanted
from requisite_hub.models.rate_limiter import RateLimiter
from requisite_hub.models.structured import CUT_OFF

if TYPE_CHECKING:
    from requisite_hub.hub.hub import Hub

T = TypeVar("T")


class AISettings(Options, total=False):
    """What `AI` takes: defaults for each call, a rate limiter, and the keys of an entry under `providers`."""

    rate_limiter: RateLimiter | None
    base_url: str
    api_key: str | None
    key_variables: str | list[str]
    identity: Literal["aws", "azure", "google"] | None
    adapter: str
    headers: dict[str, str]
    default_model: str
    timeout: float
    retries: int
    rate_limit_rpm: int | None
    rate_limit_max_wait: float | None
    rate_limit_store: str | None
    prices: Json
    priced_as: str | None
    accepts: Json
    cache: str | list[str]
    quirks: list[str]


class AI:
    """A model, or a list of them in fallback order. It keeps no history: each call has all that the model sees."""

    def __init__(
        self,
        model: Wanted = None,
        *,
        provider: str | None = None,
        hub: "Hub | None" = None,
        **settings: Unpack[AISettings],
    ) -> None:
        """Makes no request yet. With a `hub`, that hub's providers are known, and tools run on it."""
        options: dict[str, Any] = dict(settings)
        self._defaults = {key: options.pop(key) for key in Options.__annotations__ if key in options}
        providers = portal.apply(lambda: hub.engine.shared.providers) if hub else Providers(Config.empty())
        self._hub = hub
        self.model: Model = providers.model(model, provider, **options)
        """Give this to an `Agent` as its model, to use the same key, limits and `extra`."""
        if extra := self._defaults.pop("extra", None):
            self.model = Adjusted(self.model, extra=extra)

    def __repr__(self) -> str:
        return f"AI({self.model.name!r})"

    def _call(self, prompt: Prompt, options: Options, response_model: Any = None) -> ChatCall:
        binding = self._hub.binding if self._hub else None
        return ChatCall(self.model, binding, prompt, {**self._defaults, **options}, response_model)

    def chat_response(self, prompt: Prompt, *, response_model: Any = None, **options: Unpack[Options]) -> ChatResponse:
        """Returns the answer with its tool calls, thinking, usage and cost."""
        return portal.run(self._call(prompt, options, response_model).answer())

    async def achat_response(
        self, prompt: Prompt, *, response_model: Any = None, **options: Unpack[Options]
    ) -> ChatResponse:
        """Does what `chat_response` does, in async code."""
        return await portal.hop(self._call(prompt, options, response_model).answer())

    @overload
    def chat(self, prompt: Prompt, *, response_model: None = None, **options: Unpack[Options]) -> str: ...
    @overload
    def chat(self, prompt: Prompt, *, response_model: type[T], **options: Unpack[Options]) -> T: ...
    @overload
    def chat(self, prompt: Prompt, *, response_model: Any, **options: Unpack[Options]) -> Any: ...
    def chat(self, prompt: Prompt, *, response_model: Any = None, **options: Unpack[Options]) -> Any:
        """Returns the answer's text, or an instance of `response_model`."""
        return _value(self.chat_response(prompt, response_model=response_model, **options), response_model)

    @overload
    async def achat(self, prompt: Prompt, *, response_model: None = None, **options: Unpack[Options]) -> str: ...
    @overload
    async def achat(self, prompt: Prompt, *, response_model: type[T], **options: Unpack[Options]) -> T: ...
    @overload
    async def achat(self, prompt: Prompt, *, response_model: Any, **options: Unpack[Options]) -> Any: ...
    async def achat(self, prompt: Prompt, *, response_model: Any = None, **options: Unpack[Options]) -> Any:
        """Does what `chat` does, in async code."""
        return _value(await self.achat_response(prompt, response_model=response_model, **options), response_model)

    @overload
    def stream(
        self, prompt: Prompt, *, chunks: Literal[False] = False, **options: Unpack[Options]
    ) -> Iterator[str]: ...
    @overload
    def stream(self, prompt: Prompt, *, chunks: Literal[True], **options: Unpack[Options]) -> Iterator[Json]: ...
    def stream(self, prompt: Prompt, *, chunks: bool = False, **options: Unpack[Options]) -> Iterator[Any]:
        """Yields the text as it is written, or with `chunks`, everything as OpenAI's `chat.completion.chunk`s."""
        return batches.iterate(self._call(prompt, options).batches(self._shape(chunks)))

    @overload
    def astream(
        self, prompt: Prompt, *, chunks: Literal[False] = False, **options: Unpack[Options]
    ) -> AsyncIterator[str]: ...
    @overload
    def astream(self, prompt: Prompt, *, chunks: Literal[True], **options: Unpack[Options]) -> AsyncIterator[Json]: ...
    def astream(self, prompt: Prompt, *, chunks: bool = False, **options: Unpack[Options]) -> AsyncIterator[Any]:
        """Does what `stream` does, in async code."""
        return batches.aiterate(self._call(prompt, options).batches(self._shape(chunks)))

    def events(
        self, prompt: Prompt, *, response_model: Any = None, **options: Unpack[Options]
    ) -> Iterator[Delta | ChatResponse]:
        """Yields pieces of text, thinking and tool calls as they are written, and last the whole response."""
        return batches.iterate(self._call(prompt, options, response_model).batches(lambda event: event))

    def aevents(
        self, prompt: Prompt, *, response_model: Any = None, **options: Unpack[Options]
    ) -> AsyncIterator[Delta | ChatResponse]:
        """Does what `events` does, in async code."""
        return batches.aiterate(self._call(prompt, options, response_model).batches(lambda event: event))

    def _shape(self, as_chunks: bool) -> Callable[[Delta | ChatResponse], Any]:
        if not as_chunks:
            return _text
        chunks = Chunks(self.model.name)
        return lambda part: chunks.piece(part) if isinstance(part, Delta) else chunks.last(part.stop_reason, part.usage)


def _text(part: Delta | ChatResponse) -> str | None:
    if isinstance(part, ChatResponse):
        _value(part, None)
    return part.text if isinstance(part, Delta) and part.kind == "text" else None


def _value(response: ChatResponse, response_model: Any) -> Any:
    if response.tool_calls:
        raise ConfigError(
            f"The model asked for the tool '{response.tool_calls[0].name}', and text cannot hand that back. "
            "Pass max_turns= to have tools run, or get the calls from chat_response() or events()."
        )
    if response.stop_reason == "length" and not response.content:
        raise OutputError(CUT_OFF)
    return response.content if response_model is None else response.output
