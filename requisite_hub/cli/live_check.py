"""`check --live`: one tiny exchange with a tool, with each model in use."""

import asyncio
import secrets
import sys
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import click

from requisite_hub._runtime import portal
from requisite_hub._runtime.codec import Json
from requisite_hub.config.loading import Config
from requisite_hub.errors import ConfigError, HubError
from requisite_hub.models.managed import Fallback, Managed
from requisite_hub.models.messages import Message, Model, Request, Response
from requisite_hub.models.providers import Providers

TIMEOUT = 90.0
MAX_TOKENS = 2048
"""For each request. Thinking counts towards it."""
_TOOL: Json = {
    "name": "get_code",
    "description": "Get the code of a door.",
    "inputSchema": {"type": "object", "properties": {"door": {"type": "string"}}, "required": ["door"]},
}
_PROMPT = "Call get_code for the front door. Then tell me the code."


@dataclass(frozen=True)
class LiveCall:
    """How one model did."""

    model: str
    ok: bool
    message: str


def try_models(config: Config, *, ask: bool = True, agents: Iterable[Any] = ()) -> list[LiveCall]:
    """Tries each model that the config's agents use, or that `MODEL` names. `agents` are further ones, from modules.

    Raises `ConfigError` if it must ask and has no terminal.
    """
    providers = Providers(config)
    plans: dict[tuple[str, str], tuple[Model, Request]] = {}
    for model, options in _in_use(providers, config, [*config.settings.agents.values(), *agents]):
        request = Request([Message.user(_PROMPT)], [_TOOL], max_tokens=MAX_TOKENS, **options)
        plans.setdefault((model.name, repr(options)), (model, request))
    if not plans:
        return [LiveCall("", True, "No model is in use, so none was called.")]
    if ask:
        names = ", ".join(dict.fromkeys(name for name, _ in plans))
        if not sys.stdin.isatty():
            raise ConfigError(f"--live would call {names}, which may cost a little. Add --yes to allow that.")
        if not click.confirm(f"Send two tiny requests to each of {names}? They may cost a little.", err=True):
            return [LiveCall("", True, "No model was called.")]

    async def try_all() -> list[LiveCall]:
        return await asyncio.gather(*(_try(model, request) for model, request in plans.values()))

    return portal.run(try_all())


def _in_use(providers: Providers, config: Config, agents: list[Any]) -> Iterator[tuple[Model, Json]]:
    uses: list[tuple[Any, str | None, Json]] = []
    for agent in agents:
        options = {"temperature": agent.temperature, "effort": agent.effort, "extra": agent.extra or None}
        uses.append((agent.model, agent.provider, {key: value for key, value in options.items() if value is not None}))
        policies = agent.history if isinstance(agent.history, list | tuple) else [agent.history]
        uses += [(policy.model, None, {}) for policy in policies if getattr(policy, "model", None)]
    if not agents and (config.variables.get("MODEL") or config.variables.get("DEFAULT_PROVIDER")):
        uses.append((None, None, {}))
    for wanted, provider, options in uses:
        try:
            model = providers.model(wanted, provider)
        except ConfigError:  # The offline check has reported it.
            continue
        for one in _members(model):
            yield one, options


def _members(model: Model) -> Iterator[Model]:
    """A standby is tried by itself, since otherwise nobody learns that it is broken until it is needed."""
    if isinstance(model, Fallback):
        for one in model.models:
            yield from _members(one)
    elif isinstance(model, Managed):
        yield model


async def _try(model: Model, request: Request) -> LiveCall:
    try:
        async with asyncio.timeout(TIMEOUT):
            return await _exchange(model, request)
    except TimeoutError:
        return LiveCall(model.name, False, f"{model.name} did not finish in {TIMEOUT:g} s. Check that it is up.")
    except HubError as error:
        return LiveCall(model.name, False, str(error))


async def _exchange(model: Model, request: Request) -> LiveCall:
    """The second request is streamed, and brings back the first one's reasoning, which is where hosts differ most."""
    started = time.perf_counter()
    first = await model.respond(request)
    if not first.message.tool_calls:
        said = f"{model.name} answered, but did not call the tool. An agent needs a model that can use tools."
        return LiveCall(model.name, False, said)
    code = str(1000 + secrets.randbelow(9000))
    results = [Message.tool(call, f"The code is {code}.") for call in first.message.tool_calls]
    going_on = replace(request, messages=[*request.messages, first.message, *results])
    [second] = [item async for item in model.stream(going_on) if isinstance(item, Response)]
    if code not in second.message.content:
        return LiveCall(model.name, False, f"{model.name} called the tool, but did not answer from its result.")
    said = f"{model.name} called the tool and answered in {time.perf_counter() - started:.1f} s"
    if first.cost_usd is None or second.cost_usd is None:
        return LiveCall(model.name, True, f"{said}. Its price is not known, so a budget needs `prices`.")
    return LiveCall(model.name, True, f"{said}, for ${first.cost_usd + second.cost_usd:.4f}.")
