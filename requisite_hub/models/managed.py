"""What goes around an adapter: the rate limit, the one retry layer, the price, and falling back to other models."""

import asyncio
import contextlib
import itertools
import os
import random
from collections.abc import AsyncGenerator, Mapping, Sequence
from dataclasses import dataclass, replace

from requisite_hub._runtime import plugins, portal
from requisite_hub._runtime.files import digest
from requisite_hub._runtime.redaction import log
from requisite_hub.config.providers import ProviderSettings
from requisite_hub.config.variables import expand
from requisite_hub.errors import HubError, LimitError
from requisite_hub.models.endpoint import Endpoint
from requisite_hub.models.errors import ContextTooLong, ModelError
from requisite_hub.models.messages import Delta, Model, Request, Response
from requisite_hub.models.prices import Tariff, tariff
from requisite_hub.models.rate_limiter import MAX_WAIT, RateLimiter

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
        self.name, self.provider, self.model, self.settings = f"{provider}:{model}", provider, model, settings
        self._variables, self._temperature, self._limiter = variables, temperature, limiter
        self._ready: _Ready | None = None
        self._priced: bool | None = None
        self._loading = asyncio.Lock()

    def __repr__(self) -> str:
        return f"<model {self.name}>"

    def endpoint(self) -> Endpoint:
        return Endpoint.resolve(self.provider, self.model, self.settings, self._variables)

    def _load(self) -> _Ready:
        endpoint, settings, limiter = self.endpoint(), self.settings, self._limiter
        if limiter is None and settings.rate_limit_rpm:
            limiter = RateLimiter(
                settings.rate_limit_rpm,
                max_wait=MAX_WAIT if settings.rate_limit_max_wait is None else settings.rate_limit_max_wait,
                key=f"model:{digest(endpoint.api_key or endpoint.base_url, 32)}",
                shared=expand(settings.rate_limit_store, self._variables),
            )
        adapter = plugins.registered("adapters")[settings.adapter].load()(endpoint)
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
                return _with_cost(await ready.adapter.respond(self._complete(request)), ready.tariff)
            except ModelError as error:
                await self._pause(error, next(tries))

    def stream(self, request: Request) -> AsyncGenerator[Delta | Response, None]:
        return self._stream(request) if portal.on_loop() else portal.aiterate(self._stream(request))

    async def _stream(self, request: Request) -> AsyncGenerator[Delta | Response, None]:
        for tried in itertools.count(1):
            ready, begun = await self._turn(), False
            try:
                async with contextlib.aclosing(ready.adapter.stream(self._complete(request))) as items:
                    async for item in items:
                        begun = True
                        yield _with_cost(item, ready.tariff) if isinstance(item, Response) else item
                return
            except ModelError as error:
                if begun:  # Another try would repeat what the reader has seen.
                    raise
                await self._pause(error, tried)

    def _complete(self, request: Request) -> Request:
        if request.temperature is None and self._temperature is not None:
            return replace(request, temperature=self._temperature)
        return request

    async def _pause(self, error: ModelError, tried: int) -> None:
        """Wait for the next try, or raise the error if there is to be none."""
        if not error.transient or tried > self.settings.retries or (error.retry_after or 0) > LONGEST_PAUSE:
            raise error
        backoff = min(FIRST_PAUSE * 2 ** min(tried - 1, 10), 8) * random.uniform(0.75, 1)
        pause = backoff if error.retry_after is None else error.retry_after
        log.info("Trying again in %.1f s: %s", pause, error)
        await asyncio.sleep(pause)


def _with_cost(response: Response, price: Tariff | None) -> Response:
    # A host that reports no usage has not thereby worked for nothing.
    if price is None or response.cost_usd is not None or not response.usage.total_tokens:
        return response
    return Response(response.message, response.usage, price(response.usage), response.model, response.stop_reason)


class Limited(Model):
    """A model of the user's own, behind a rate limit."""

    def __init__(self, model: Model, limiter: RateLimiter) -> None:
        self.name = model.name
        self._model = model
        self._limiter = limiter

    async def priced(self) -> bool:
        return await self._model.priced()

    async def respond(self, request: Request) -> Response:
        await self._limiter.acquire()
        return await self._model.respond(request)

    async def stream(self, request: Request) -> AsyncGenerator[Delta | Response, None]:
        await self._limiter.acquire()
        async with contextlib.aclosing(self._model.stream(request)) as items:
            async for item in items:
                yield item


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
                return await model.respond(request)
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
                        yield item
                return
            except (ModelError, LimitError) as error:
                if begun:
                    raise
                log.warning("Passing over %s: %s", model.name, error)
                failures.append(error)
        raise _all_failed(failures) from failures[-1]


def _all_failed(failures: list[HubError]) -> HubError:
    """Of the kind that they share. A history that was too long for any is worth shortening."""
    kinds = {type(error) for error in failures}
    kind = ContextTooLong if ContextTooLong in kinds else kinds.pop() if len(kinds) == 1 else ModelError
    return kind("No model answered." + "".join(f"\n- {error}" for error in failures))
