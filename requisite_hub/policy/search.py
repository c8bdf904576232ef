"""The hub's tools that stand in for others: `hub_search` finds one, `hub_read` and `hub_call` call it, and so may
`hub_code`. Each becomes the calls that it stands for, so that everything further in sees real names."""

import weakref
from collections import Counter
from collections.abc import Callable, Coroutine, Sequence
from functools import cache
from typing import Any

from requisite_hub._runtime.arguments import Arguments, parsed
from requisite_hub._runtime.codec import Json, to_text
from requisite_hub._runtime.shares import Shares
from requisite_hub.config.settings import OWN_TOOLS
from requisite_hub.core.calls import answer_to
from requisite_hub.core.context import LOCAL, CallContext
from requisite_hub.core.home import Inside
from requisite_hub.core.profiles import READ_ONLY, narrowed
from requisite_hub.core.results import Result
from requisite_hub.core.schemas import Checker, without_nulls, wrong_arguments
from requisite_hub.core.tools import Permission, Toolset
from requisite_hub.errors import LimitError
from requisite_hub.namespace.search.results import brief, fitted, whole
from requisite_hub.namespace.search.service import ToolSearch
from requisite_hub.policy.code import CODE, PROGRAMS, Program
from requisite_hub.policy.guard import UnknownTool
from requisite_hub.policy.views import View
from requisite_hub.wire.protocol import APPS_EXTENSION

RANKING_KEY = "requisite-hub/ranking"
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
    "Then call a result with hub_read if it is readOnly, and otherwise with hub_call. "
    "If it is shortened, first search for its exact name, which gives all of it.",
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
_SEARCH_FOR_CODE = (
    "Find tools for a task, with their signatures for hub_code. Search before you conclude that something cannot be "
    "done. Search for a tool's exact name to get its whole description and inputSchema."
)
_SCHEMAS = {tool["name"]: tool["inputSchema"] for tool in (_SEARCH, _READ, _CALL, CODE)}


class _Shown:
    """What stands in for one list."""

    def __init__(self, definitions: Sequence[Json], view: View, context: CallContext, tool_search: ToolSearch) -> None:
        self.definitions = definitions
        entries = view.entries
        self.by_name = {tool["name"]: tool for tool in definitions}
        for_pages = {name for name in self.by_name if name in entries and not entries[name].for_models}
        listed = list(definitions)
        self.searchable = None
        if _searches(context):
            hidden = [tool for tool in definitions if tool["name"] not in OWN_TOOLS and tool["name"] not in for_pages]
            capabilities = [e.capability if (e := entries.get(tool["name"])) else tool["name"] for tool in hidden]
            self.searchable = tool_search.index(hidden, capabilities)
            description = _SEARCH_FOR_CODE if _codes(context) else _SEARCH["description"]
            search = {**_SEARCH, "description": description + _overview(capabilities)}
            kept = for_pages | (OWN_TOOLS - _SCHEMAS.keys()) | _always_loaded(view)
            listed = [search, _READ, _CALL, *(tool for tool in definitions if tool["name"] in kept)]
        if _codes(context):
            listed.append(CODE)
        self.with_apps = listed if _searches(context) or _codes(context) else definitions
        """For a host that shows apps. It keeps their tools from its model itself."""
        self.tools = [tool for tool in listed if tool["name"] not in for_pages] if for_pages else self.with_apps


def _always_loaded(view: View) -> set[str]:
    return {name for name, entry in view.entries.items() if entry.always_loaded}


def _overview(capabilities: list[str]) -> str:
    """A model searches only for what it has reason to think is there."""
    names = ", ".join(name for name, _ in Counter(capabilities).most_common())
    if len(names) > _OVERVIEW:
        names = names[:_OVERVIEW].rpartition(", ")[0] + " and more"
    return f" There are tools for: {names}." if names else ""


class Searched:
    def __init__(self, inner: Toolset, view: Callable[[CallContext], View], search: ToolSearch) -> None:
        self._inner = inner
        self._view = view
        self._tool_search = search
        self._shown: weakref.WeakKeyDictionary[View, _Shown] = weakref.WeakKeyDictionary()
        self._programs = Shares("programs running", None)

    async def tools(self, context: CallContext) -> Sequence[Json]:
        shown = await self._of(context)
        return shown.with_apps if context.scope is None and context.host.has_extension(APPS_EXTENSION) else shown.tools

    def call(self, name: str, arguments: Arguments, context: CallContext) -> Coroutine[Any, Any, Result]:
        # Not async, so that every other call passes at the cost of one look-up.
        if name in _SCHEMAS and (_codes(context) if name == "hub_code" else _searches(context)):
            return self._call_own(name, without_nulls(parsed(arguments)), context)
        return self._inner.call(name, arguments, context)

    async def _of(self, context: CallContext) -> _Shown:
        definitions = await self._inner.tools(context)
        view = self._view(context)
        shown = self._shown.get(view)
        outdated = shown and shown.searchable and not self._tool_search.is_current(shown.searchable)
        if shown is None or outdated or shown.definitions is not definitions:
            shown = self._shown[view] = _Shown(definitions, view, context, self._tool_search)
        return shown

    async def _call_own(self, name: str, arguments: Json, context: CallContext) -> Result:
        if faults := _checker(name).faults(arguments):
            return wrong_arguments(name, _SCHEMAS[name], faults)
        if name == "hub_search":
            return await self._search(arguments["query"], int(arguments.get("limit", _DEFAULT_LIMIT)), context)
        if name == "hub_code":
            return await self._run(arguments["code"], context)
        wanted = arguments["name"]
        # The host saw only our tool: it has not approved this one, and cannot take its questions as a result.
        context = context.but(needs_approval=True, direct=False, restartable=context.direct, pinned=None)
        if name == "hub_read":
            tool = (await self._of(context)).by_name.get(wanted)
            if tool and Permission.of(tool) is not Permission.READ_ONLY and self._is_for_models(wanted, context):
                return Result.error(f"{wanted} is not read-only. Call it with hub_call.", "not_read_only")
            # The guard then holds to it as well, for a tool or source that is listed only while the call waits.
            context.profile = narrowed(context.profile, READ_ONLY)
        return await self._pass_on(wanted, arguments.get("arguments", {}), context)

    def _is_for_models(self, name: str, context: CallContext) -> bool:
        entry = self._view(context).entries.get(name)
        return entry is None or entry.for_models

    async def _pass_on(self, name: str, arguments: Json, context: CallContext) -> Result:
        try:
            return await self._inner.call(name, arguments, context)
        except UnknownTool as error:
            # A server's instructions speak of its tools by its own names.
            meant = [
                entry.name
                for entry in self._view(context).entries.values()
                if entry.for_models and any(s.server and s.label == f"{s.server.name}.{name}" for s in entry.sources)
            ]
            message = f"Unknown tool '{name}'. Here it is called {' or '.join(meant)}." if meant else str(error)
            return Result.error(f"{message} Find tools with hub_search.", "unknown_tool")

    async def _run(self, code: str, context: CallContext) -> Result:
        meta = (context.relay or {}).get("_meta")
        inner = context.but(
            needs_approval=True,
            direct=False,
            restartable=False,
            pinned=None,
            progress=None,
            relay=meta and {"_meta": meta},
        )

        def writes(name: str) -> bool:
            entry = self._view(inner).entries.get(name)
            return entry is None or entry.permission is not Permission.READ_ONLY

        program = Program(lambda name, arguments: answer_to(self._inner, name, arguments, inner.but()), writes)
        try:
            self._programs.take(context.caller.id, PROGRAMS, alone=context.caller is LOCAL)
        except LimitError as error:
            return Result.error(f"Not run: {error}", "limit")
        try:
            return await program.run(code, context, self._tool_search.limits.timeout)
        finally:
            self._programs.give_back(context.caller.id)

    async def _search(self, query: str, limit: int, context: CallContext) -> Result:
        searchable = (await self._of(context)).searchable
        assert searchable is not None
        with Inside(context, self):  # The query's embedding is charged to it.
            found, ranking = await searchable.search(query, limit)
        is_named = bool(found) and found[0]["name"].casefold() == query.strip().casefold()
        if _codes(context):
            tools = [brief(found[0]) | whole(found[0])] if is_named else [brief(tool) for tool in found]
        elif is_named:
            tools = [whole(found[0]), *fitted(found[1:], limit)]
        else:
            tools = fitted(found, limit)
        text = to_text({"tools": tools}) if tools else "No tool fits. Try other words."
        return Result.of_text(text, {"tools": tools}).note(RANKING_KEY, ranking)


def _searches(context: CallContext) -> bool:
    return context.scope.search if context.scope else context.profile.search


def _codes(context: CallContext) -> bool:
    return context.scope.code if context.scope else context.profile.code


@cache
def _checker(name: str) -> Checker:
    return Checker(_SCHEMAS[name])
