"""The prompts that a caller may use, from all servers and from this process. They are named as tools are."""

import asyncio
from dataclasses import dataclass

from requisite_hub._runtime.codec import Json
from requisite_hub.core.context import CallContext
from requisite_hub.core.results import Result
from requisite_hub.errors import HubError, ProtocolError, did_you_mean
from requisite_hub.namespace import names
from requisite_hub.namespace.namespace import Namespace
from requisite_hub.upstream.external import ExternalServer
from requisite_hub.wire.protocol import INVALID_PARAMS


@dataclass(frozen=True)
class Prompt:
    definition: Json
    server: ExternalServer | None
    name: str
    """What its server calls it."""


class Prompts:
    def __init__(self, namespace: Namespace) -> None:
        self._namespace = namespace

    async def listing(self, context: CallContext) -> list[Json]:
        await self._namespace.wait_for_catalogs(context)
        await asyncio.gather(*(server.look_up("prompts", context) for server in self._namespace.pool.external))
        context.rules.confirm()
        return [prompt.definition for _, prompt in sorted(self._known(context).items())]

    def _known(self, context: CallContext) -> dict[str, Prompt]:
        local = self._namespace.declarations.prompts
        everyone: dict[str, tuple[Prompt, tuple[str, ...]]] = {
            name: (Prompt(prompt.definition, None, name), (name,)) for name, prompt in local.items()
        }
        for server in self._namespace.pool.external:
            for definition in server.listed("prompts", context):
                own = definition["name"]
                name = names.published_name(server.name, own) if server.settings.prefix else own
                known_as = name, names.full_name(server.name, own), f"{server.name}.{own}", server.name
                if server.permits(own):
                    everyone.setdefault(name, (Prompt({**definition, "name": name}, server, own), known_as))
        return {name: prompt for name, (prompt, known_as) in everyone.items() if context.profile.permits(*known_as)}

    async def find(self, name: str, context: CallContext) -> Prompt:
        if name not in (known := self._known(context)):
            await self.listing(context)
            if name not in (known := self._known(context)):
                raise ProtocolError(INVALID_PARAMS, f"Unknown prompt '{name[:200]}'.{did_you_mean(name, known)}")
        return known[name]

    async def get(self, name: str, arguments: Json | None, context: CallContext) -> Result:
        prompt = await self.find(name, context)
        if prompt.server:
            params = {"name": prompt.name} if arguments is None else {"name": prompt.name, "arguments": arguments}
            return await prompt.server.relay("prompts/get", params, context)
        try:
            return Result(self._namespace.declarations.prompts[name].get(arguments or {}))
        except HubError as error:
            raise ProtocolError(INVALID_PARAMS, str(error)) from error
