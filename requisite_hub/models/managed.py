"""What goes around an adapter: the rate limit, the one retry layer, the price, and falling back to other models."""

import asyncio
import contextlib
import itertools
import os
import random
from collections.abc import AsyncGenerator, Mapping, Sequence
from dataclasses import dataclass, replace

from requisite_hub._runtime import plugins, portal
from requisite_hub._runtime.backoff import doubling
from requisite_hub._runtime.codec import Json
from requisite_hub._runtime.files import digest
from requisite_hub._runtime.redaction import log
from requisite_hub.config.providers import ProviderSettings
from requisite_hub.config.variables import expand
from requisite_hub.core.usage import note_unanswered
from requisite_hub.errors import HubError, LimitError
from requisite_hub.models.endpoint import Endpoint
from requisite_hub.models.errors import ContextTooLong, ModelError, NetworkError, Refusal
from requisite_hub.models.estimates import completed_usage
from requisite_hub.models.messages import Delta, Message, Model, Request, Response, Usage
from requisite_hub.models.prices import Tariff, tariff
from requisite_hub.models.rate_limiter import MAX_WAIT, RateLimiter
from requisite_hub.models.requests import merged

FIRST_PAUSE = 0.5
LONGEST_PAUSE = 60.0
"""A provider that asks for a longer one fails at once, with `retry_after` on the error."""


@dataclass(frozen=True)
class _Ready:
    adapter: Model
    limiter: RateLimiter | None
    tariff: Tariff | None
    process: int


class Managed(Model):
    """One provider's model. Its key is looked for, and its SDK loaded, when it is first asked."""

    def __init__(
        self,
        provider: str,
        model: str,
        settings: ProviderSettings,
        variables: Mapping[str, str],
        temperature: float | None = None,
        limiter: RateLimiter | None = None,
    ) -> None:
        self.name = f"{provider}:{model}"
        self.provider = provider
        self.model = model
        self.settings = settings
        self._variables = variables
        self._temperature = temperature
        self._limiter = limiter
        self._ready: _Ready | None = None
        self._priced: bool | None = None
        self._loading = asyncio.Lock()

    def __repr__(self) -> str:
        return f"<model {self.name}>"

    def endpoint(self) -> Endpoint:
        return Endpoint.resolve(self.provider, self.model, self.settings, self._variables)

    def _load(self) -> _Ready:
        endpoint = self.endpoint()
        settings = self.settings
        limiter = self._limiter
        if limiter is None and settings.rate_limit_rpm:
            limiter = RateLimiter(
                settings.rate_limit_rpm,
                max_wait=MAX_WAIT if settings.rate_limit_max_wait is None else settings.rate_limit_max_wait,
                key=f"model:{digest(endpoint.api_key or endpoint.base_url, 32)}",
                shared=expand(settings.rate_limit_store, self._variables),
            )
        adapter = plugins.registered("adapters")[endpoint.adapter].load()(endpoint)
        return _Ready(adapter, limiter, tariff(settings, self.model), os.getpid())

    async def _turn(self) -> _Ready:
        """Wait until a request may be sent."""
        if self._ready is None or self._ready.process != os.getpid():  # A forked child has no use of the sockets.
            async with self._loading:
                if self._ready is None or self._ready.process != os.getpid():
                    self._ready = await portal.in_thread(self._load)
        if self._ready.limiter:
            await self._ready.limiter.acquire()
        return self._ready

    async def priced(self) -> bool:
        if self._priced is None:
            self._priced = await portal.in_thread(tariff, self.settings, self.model) is not None
        return self._priced

    async def respond(self, request: Request) -> Response:
        if not portal.on_loop():
            return await portal.hop(self.respond(request))
        tries = itertools.count(1)
        while True:
            ready = await self._turn()
            try:
                return _with_cost(request, await ready.adapter.respond(self._complete(request)), ready.tariff)
            except ModelError as error:
                self._charge(error, request, [], ready.tariff)
                await self._pause(error, next(tries))
            except asyncio.CancelledError as error:
                self._charge(error, request, [], ready.tariff)
                raise

    def stream(self, request: Request) -> AsyncGenerator[Delta | Response, None]:
        return self._stream(request) if portal.on_loop() else portal.aiterate(self._stream(request))

    async def _stream(self, request: Request) -> AsyncGenerator[Delta | Response, None]:
        for tried in itertools.count(1):
            ready = await self._turn()
            said: list[str] = []
            is_whole = False
            try:
                async with contextlib.aclosing(ready.adapter.stream(self._complete(request))) as items:
                    async for item in items:
                        said.append(item.text if isinstance(item, Delta) else "")
                        is_whole = isinstance(item, Response)
                        yield _with_cost(request, item, ready.tariff) if isinstance(item, Response) else item
                return
            except ModelError as error:
                self._charge(error, request, said, ready.tariff)
                if said:  # Another try would repeat what the reader has seen.
                    raise
                await self._pause(error, tried)
            except (asyncio.CancelledError, GeneratorExit) as error:
                if not is_whole:
                    self._charge(error, request, said, ready.tariff)
                raise

    def _charge(self, error: BaseException, request: Request, said: list[str], price: Tariff | None) -> None:
        """A model that refused, began to answer or was given up on has read the request. Budgets must not miss that."""
        declined = isinstance(error, ModelError) and (bool(said) or isinstance(error, Refusal))
        given_up = not isinstance(error, ModelError) or (isinstance(error, NetworkError) and error.was_sent)
        if not (declined or given_up):
            return
        usage = completed_usage(request, Response(Message("assistant", "".join(said)), Usage()))
        if price and declined and isinstance(error, ModelError):
            error.cost_usd = price(usage)
        else:
            note_unanswered(self.name, usage, price(usage) if price else None)

    def _complete(self, request: Request) -> Request:
        if request.temperature is None and self._temperature is not None:
            return replace(request, temperature=self._temperature, defaults=(*request.defaults, "temperature"))
        return request

    async def _pause(self, error: ModelError, tried: int) -> None:
        """Wait for the next try, or raise the error if there is to be none."""
        if not error.transient or tried > self.settings.retries or (error.retry_after or 0) > LONGEST_PAUSE:
            raise error
        backoff = doubling(tried, FIRST_PAUSE, 8) * random.uniform(0.75, 1)
        pause = backoff if error.retry_after is None else error.retry_after
        log.info("Trying again in %.1f s: %s", pause, error)
        await asyncio.sleep(pause)


def _with_cost(request: Request, response: Response, price: Tariff | None) -> Response:
    if price is None or response.cost_usd is not None:
        return response
    # A host that reports no usage has not thereby worked for nothing.
    usage = completed_usage(request, response)
    return Response(response.message, usage, price(usage), response.model, response.stop_reason)


class Adjusted(Model):
    """Any model, behind a rate limit or with keys added to each request."""

    def __init__(self, model: Model, *, limiter: RateLimiter | None = None, extra: Json | None = None) -> None:
        self.name = model.name
        self._model = model
        self._limiter = limiter
        self._extra = extra

    def __repr__(self) -> str:
        return repr(self._model)

    async def priced(self) -> bool:
        return await self._model.priced()

    async def respond(self, request: Request) -> Response:
        return await self._model.respond(await self._admitted(request))

    async def stream(self, request: Request) -> AsyncGenerator[Delta | Response, None]:
        async with contextlib.aclosing(self._model.stream(await self._admitted(request))) as items:
            async for item in items:
                yield item

    async def _admitted(self, request: Request) -> Request:
        if self._limiter:
            await self._limiter.acquire()
        if self._extra:
            return replace(request, extra=merged(self._extra, request.extra, keep_none=True))
        return request


class Fallback(Model):
    """Asks each model in order until one answers."""

    def __init__(self, models: Sequence[Model]) -> None:
        self.models, self.name = models, ", ".join(model.name for model in models)

    async def priced(self) -> bool:
        return all([await model.priced() for model in self.models])

    async def respond(self, request: Request) -> Response:
        failures: list[HubError] = []
        for model in self.models:
            try:
                return _after(failures, await model.respond(request))
            except (ModelError, LimitError) as error:
                log.warning("Passing over %s: %s", model.name, error)
                failures.append(error)
        raise _all_failed(failures) from failures[-1]

    async def stream(self, request: Request) -> AsyncGenerator[Delta | Response, None]:
        failures: list[HubError] = []
        for model in self.models:
            begun = False
            try:
                async with contextlib.aclosing(model.stream(request)) as items:
                    async for item in items:
                        begun = True
                        yield _after(failures, item) if isinstance(item, Response) else item
                return
            except (ModelError, LimitError) as error:
                if begun:
                    raise
                log.warning("Passing over %s: %s", model.name, error)
                failures.append(error)
        raise _all_failed(failures) from failures[-1]


def _wasted(failures: list[HubError]) -> float:
    return sum(error.cost_usd or 0 for error in failures if isinstance(error, ModelError))


def _after(failures: list[HubError], response: Response) -> Response:
    """Returns the response, which also costs what the models before it did."""
    if not failures or response.cost_usd is None:
        return response
    cost = response.cost_usd + _wasted(failures)
    return Response(response.message, response.usage, cost, response.model, response.stop_reason)


def _all_failed(failures: list[HubError]) -> HubError:
    """Of the kind that they share. A history that was too long for any is worth shortening."""
    kinds = {type(error) for error in failures}
    kind: type[HubError] = ModelError
    if ContextTooLong in kinds:
        kind = ContextTooLong
    elif len(kinds) == 1:
        kind = kinds.pop()
    failure = kind("No model answered." + "".join(f"\n- {error}" for error in failures))
    if isinstance(failure, ModelError):
        failure.cost_usd = _wasted(failures) or None
    return failure
