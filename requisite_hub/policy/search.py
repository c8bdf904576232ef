"""Shows three tools in place of the list: one finds a tool, and two call what it found."""

import weakref
from collections import Counter
from collections.abc import Callable, Coroutine, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

from requisite_hub._runtime.codec import Json, to_text
from requisite_hub.config.settings import OWN_TOOLS
from requisite_hub.core.context import CallContext
from requisite_hub.core.profiles import Profile
from requisite_hub.core.results import Result
from requisite_hub.core.schemas import Checker, without_nulls, wrong_arguments
from requisite_hub.core.tools import Permission, Toolset
from requisite_hub.namespace.search.service import ToolSearch
from requisite_hub.policy.guard import UnknownTool
from requisite_hub.policy.views import View

RANKING_KEY = "requisite-hub/ranking"
_LISTS_KEPT = 32
_OVERVIEW = 1200
"""Characters of capability names in the description of `hub_search`."""
_DEFAULT_LIMIT = 5

_CALL_SCHEMA = {
    "type": "object",
    "properties": {
        "name": {"type": "string", "description": "A name that hub_search gave."},
        "arguments": {"type": "object", "description": "As the tool's inputSchema says.", "additionalProperties": True},
    },
    "required": ["name"],
    "additionalProperties": False,
}
_SEARCH: Json = {
    "name": "hub_search",
    "description": "Find tools for a task. Search before you conclude that something cannot be done. "
    "Then call a result with hub_read if it is readOnly, and otherwise with hub_call.",
    "inputSchema": {
        "type": "object",
        "properties": {
            "query": {"type": "string", "description": "What you want done, or a tool's name.", "maxLength": 4000},
            "limit": {"type": "integer", "minimum": 1, "maximum": 100, "default": _DEFAULT_LIMIT},
        },
        "required": ["query"],
    },
    "outputSchema": {
        "type": "object",
        "properties": {"tools": {"type": "array", "items": {"type": "object"}}},
        "required": ["tools"],
    },
    "annotations": {**Permission.READ_ONLY.annotations, "openWorldHint": False},
}
_READ: Json = {
    "name": "hub_read",
    "description": "Call a tool that hub_search marked readOnly. It refuses any other.",
    "inputSchema": _CALL_SCHEMA,
    "annotations": Permission.READ_ONLY.annotations,
}
_CALL: Json = {
    "name": "hub_call",
    "description": "Call any tool that hub_search found.",
    "inputSchema": _CALL_SCHEMA,
    "annotations": Permission.DANGEROUS.annotations,
}
_SCHEMAS = {tool["name"]: tool["inputSchema"] for tool in (_SEARCH, _READ, _CALL)}


class _Shown:
    """What stands in for one list."""

    def __init__(self, definitions: Sequence[Json], view: View, tool_search: ToolSearch) -> None:
        self.definitions = definitions  # Holding the list keeps its id from being reused.
        self.by_name = {tool["name"]: tool for tool in definitions}
        hidden = [tool for tool in definitions if tool["name"] not in OWN_TOOLS]
        capabilities = [e.capability if (e := view.entries.get(tool["name"])) else tool["name"] for tool in hidden]
        self.searchable = tool_search.index(hidden, capabilities)
        search = {**_SEARCH, "description": _SEARCH["description"] + _overview(capabilities)}
        kept = [tool for tool in definitions if tool["name"] in OWN_TOOLS and tool["name"] not in _SCHEMAS]
        self.tools = [search, _READ, _CALL, *kept]


def _overview(capabilities: list[str]) -> str:
    """A model searches only for what it has reason to think is there."""
    names = ", ".join(name for name, _ in Counter(capabilities).most_common())
    if len(names) > _OVERVIEW:
        names = names[:_OVERVIEW].rpartition(", ")[0] + " and more"
    return f" There are tools for: {names}." if names else ""


class Searched:
    def __init__(self, inner: Toolset, view: Callable[[CallContext], View], search: ToolSearch) -> None:
        self._inner, self._view, self._tool_search = inner, view, search
        self._shown: dict[int, _Shown] = {}
        self._read_only: weakref.WeakKeyDictionary[Profile, Profile] = weakref.WeakKeyDictionary()

    async def tools(self, context: CallContext) -> Sequence[Json]:
        return (await self._of(context)).tools if _searches(context) else await self._inner.tools(context)

    def call(self, name: str, arguments: Json, context: CallContext) -> Coroutine[Any, Any, Result]:
        # Not async, so that every other call passes at the cost of one look-up.
        if name in _SCHEMAS and _searches(context):
            return self._call_own(name, arguments, context)
        return self._inner.call(name, arguments, context)

    async def _of(self, context: CallContext) -> _Shown:
        definitions = await self._inner.tools(context)
        shown = self._shown.pop(id(definitions), None)
        if shown is None or not self._tool_search.is_current(shown.searchable):
            shown = _Shown(definitions, self._view(context), self._tool_search)
        self._shown[id(definitions)] = shown
        if len(self._shown) > _LISTS_KEPT:
            self._shown.pop(next(iter(self._shown))).searchable.drop()
        return shown

    async def _call_own(self, name: str, arguments: Json, context: CallContext) -> Result:
        arguments = without_nulls(arguments)
        if faults := _checker(name).faults(arguments):
            return wrong_arguments(name, _SCHEMAS[name], faults)
        if name == "hub_search":
            return await self._search(arguments["query"], int(arguments.get("limit", _DEFAULT_LIMIT)), context)
        wanted = arguments["name"]
        # The host saw only our tool: it has not approved this one, and cannot take its questions as a result.
        context = context.but(needs_approval=True, direct=False, pinned=None)
        if name == "hub_read":
            tool = (await self._of(context)).by_name.get(wanted)
            if tool and Permission.of(tool) is not Permission.READ_ONLY:
                return Result.error(f"{wanted} is not read-only. Call it with hub_call.", "not_read_only")
            # The guard then holds to it as well, for a tool or source that is listed only while the call waits.
            context.profile = self._read_only.setdefault(context.profile, replace(context.profile, read_only=True))
        try:
            return await self._inner.call(wanted, arguments.get("arguments", {}), context)
        except UnknownTool as error:
            return Result.error(f"{error} Find tools with hub_search.", "unknown_tool")

    async def _search(self, query: str, limit: int, context: CallContext) -> Result:
        found, ranking = await (await self._of(context)).searchable.search(query, limit)
        tools = [
            {
                "name": tool["name"],
                "description": tool.get("description") or "",
                "inputSchema": tool.get("inputSchema") or {"type": "object"},
                "readOnly": Permission.of(tool) is Permission.READ_ONLY,
            }
            for tool in found
        ]
        text = to_text({"tools": tools}) if tools else "No tool fits. Try other words."
        return Result.of_text(text, {"tools": tools}).note(RANKING_KEY, ranking)


def _searches(context: CallContext) -> bool:
    return context.scope.search if context.scope else context.profile.search


@cache
def _checker(name: str) -> Checker:
    return Checker(_SCHEMAS[name])
