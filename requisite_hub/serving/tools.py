"""`tools/list` and `tools/call`, and the client through which runs and Python code make the same requests."""

from collections.abc import Awaitable, Callable, Sequence
from weakref import WeakKeyDictionary

from requisite_hub._runtime.arguments import Arguments
from requisite_hub._runtime.codec import Json, Raw, encode
from requisite_hub.core.context import CallContext
from requisite_hub.core.notices import show_notice, with_room_for_notice
from requisite_hub.core.results import Result
from requisite_hub.core.tools import Toolset
from requisite_hub.errors import ProtocolError
from requisite_hub.namespace.resources import Resources, may_hold_links
from requisite_hub.policy.guard import Guard
from requisite_hub.policy.views import View
from requisite_hub.serving.dispatch import refuse_cursor
from requisite_hub.serving.host_tools import for_host, kind_of
from requisite_hub.serving.sessions import client_of
from requisite_hub.serving.tasks import Tasks
from requisite_hub.wire import protocol

_READ_STRUCTURED_ONLY = ("claude-code", "codex")
"""Hosts that give their model nothing but the structured content, where a result has any."""
_Encoded = tuple[Sequence[Json], Raw]


class ToolMethods:
    def __init__(self, toolset: Toolset, guard: Guard, tasks: Tasks, resources: Resources) -> None:
        self._toolset = toolset
        self._guard = guard
        self._tasks = tasks
        self._resources = resources
        # A list lasts as long as the view that it shows, so callers who take turns push nothing out.
        self._encoded: WeakKeyDictionary[View, dict[object, _Encoded]] = WeakKeyDictionary()

    async def list(self, params: Json, context: CallContext) -> Result:
        refuse_cursor(params)
        tools = self._encode(await self._toolset.tools(context), context)
        pool = self._guard.namespace.pool
        hubs = [hub for server in pool.external if (catalog := server.catalog(context)) for hub in catalog.hubs]
        return Result({"tools": tools, "_meta": {protocol.HUBS_KEY: [pool.environment.hub_id, *dict.fromkeys(hubs)]}})

    def known(self, context: CallContext) -> Sequence[Json]:
        """Returns all that a caller may use, as it stands. It is for comparing with how it stood."""
        return self._guard.view(context).definitions

    def _encode(self, definitions: Sequence[Json], context: CallContext) -> Raw:
        view = self._guard.view(context)
        client = client_of(context)
        needs_room = _needs_room_for_notice(client)
        lists = self._encoded.setdefault(view, {})
        key = context.host.modern, context.host.has_extension(protocol.APPS_EXTENSION), kind_of(client), needs_room
        if key not in lists or lists[key][0] is not definitions:
            shown = for_host(definitions, view, client)
            if not context.host.modern:
                shown = [_for_old_host(definition) for definition in shown]
            if needs_room:
                shown = [with_room_for_notice(definition) for definition in shown]
            lists[key] = definitions, Raw(encode(shown))
        return lists[key][1]

    def _show_notice(self, name: str, result: Result, context: CallContext) -> None:
        entry = self._guard.view(context).entries.get(name)
        definition = entry.definition if entry else {}
        if _needs_room_for_notice(client_of(context)):
            definition = with_room_for_notice(definition)
        show_notice(result, definition.get("outputSchema"))

    async def call(self, params: Json, context: CallContext) -> Result:
        name, arguments = params.get("name"), params.get("arguments")
        if type(name) is not str or not (type(arguments) in (Raw, dict) or arguments in (None, [])):
            raise ProtocolError(protocol.INVALID_PARAMS, "tools/call takes a 'name' string and an 'arguments' object.")
        result = await self._toolset.call(name, arguments or {}, context)
        if result.has_news and context.direct:
            self._show_notice(name, result, context)
        if result.server and context.direct:
            if "taskId" in result.fields or "task" in result.fields:
                self._tasks.adopt(result, context)
            if may_hold_links(result) and result.server.offers("resources", context):
                await self._resources.mend_links(result, result.server, context)
        return result


def _needs_room_for_notice(client: str) -> bool:
    return client.lower().startswith(_READ_STRUCTURED_ONLY)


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

    async def call(self, name: str, arguments: Arguments, context: CallContext) -> Result:
        await self._start()
        return await self._call({"name": name, "arguments": arguments}, context)
