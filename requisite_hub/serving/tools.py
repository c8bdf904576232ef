"""`tools/list` and `tools/call`, and the client through which runs and Python code make the same requests."""

from collections.abc import Awaitable, Callable, Sequence

from requisite_hub._runtime.codec import Json, Raw, encode
from requisite_hub.core.context import CallContext
from requisite_hub.core.results import Result
from requisite_hub.core.tools import Toolset
from requisite_hub.errors import ProtocolError
from requisite_hub.policy.guard import Guard
from requisite_hub.policy.resources import Resources
from requisite_hub.serving.tasks import Tasks
from requisite_hub.wire import protocol

_LISTS_KEPT = 64


class ToolMethods:
    def __init__(self, toolset: Toolset, guard: Guard, tasks: Tasks, resources: Resources) -> None:
        self._toolset = toolset
        self._guard = guard
        self._tasks = tasks
        self._resources = resources
        self._encoded: dict[tuple[int, bool], tuple[Sequence[Json], Raw]] = {}

    async def list(self, params: Json, context: CallContext) -> Result:
        if params.get("cursor"):
            raise ProtocolError(protocol.INVALID_PARAMS, "Invalid cursor: the hub's list has one page.")
        tools = self._encode(await self._toolset.tools(context), context.host.modern)
        pool = self._guard.namespace.pool
        hubs = [hub for server in pool.external if (catalog := server.catalog(context)) for hub in catalog.hubs]
        return Result({"tools": tools, "_meta": {protocol.HUBS_KEY: [pool.environment.hub_id, *dict.fromkeys(hubs)]}})

    def known(self, context: CallContext) -> Raw:
        """All that a caller may use, as it stands. For comparing with how it stood."""
        return self._encode(self._guard.view(context).definitions, modern=True)

    def _encode(self, definitions: Sequence[Json], modern: bool) -> Raw:
        key = id(definitions), modern
        if key not in self._encoded:
            if len(self._encoded) >= _LISTS_KEPT:
                del self._encoded[next(iter(self._encoded))]
            shown = definitions if modern else [_for_old_host(definition) for definition in definitions]
            self._encoded[key] = definitions, Raw(encode(shown))  # Holding the list keeps its id from being reused.
        return self._encoded[key][1]

    async def call(self, params: Json, context: CallContext) -> Result:
        name, arguments = params.get("name"), params.get("arguments")
        if type(name) is not str or not (arguments is None or type(arguments) is dict):
            raise ProtocolError(protocol.INVALID_PARAMS, "tools/call takes a 'name' string and an 'arguments' object.")
        result = await self._toolset.call(name, arguments or {}, context)
        if result.server and context.direct:
            if "taskId" in result.fields or "task" in result.fields:
                self._tasks.adopt(result, context)
            if result.server.offers("resources", context):
                await self._resources.mend_links(result, result.server, context)
        return result


def _for_old_host(definition: Json) -> Json:
    for key in ("inputSchema", "outputSchema"):
        properties = (definition.get(key) or {}).get("properties") or {}
        if any(isinstance(schema, bool) for schema in properties.values()):  # The old era has no `true` for "anything".
            spelled: Json = {
                name: ({} if s else {"not": {}}) if isinstance(s, bool) else s for name, s in properties.items()
            }
            definition = {**definition, key: {**definition[key], "properties": spelled}}
    schema = definition.get("outputSchema")
    if schema is None or schema.get("type") == "object":
        return definition
    if schema.get("type") not in ("array", "string", "number", "integer", "boolean") or b'"$ref"' in encode(schema):
        return {key: value for key, value in definition.items() if key != "outputSchema"}
    return {**definition, "outputSchema": {"type": "object", "properties": {"result": schema}, "required": ["result"]}}


class LocalClient:
    """An MCP client of the hub, inside the hub. It leaves out the framing and nothing else."""

    def __init__(self, tools: ToolMethods, toolset: Toolset, start: Callable[[], Awaitable[None]]) -> None:
        self._call, self._toolset, self._start = tools.call, toolset, start

    async def tools(self, context: CallContext) -> Sequence[Json]:
        await self._start()
        return await self._toolset.tools(context)

    async def call(self, name: str, arguments: Json, context: CallContext) -> Result:
        await self._start()
        return await self._call({"name": name, "arguments": arguments}, context)
