"""A knowledge base as a tool. Publishing one loads nothing heavy."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import cache
from typing import TYPE_CHECKING, Protocol

from requisite_hub._runtime import portal
from requisite_hub._runtime.codec import Json
from requisite_hub._runtime.redaction import log, redact
from requisite_hub.core.context import CallContext, Caller
from requisite_hub.core.home import call_inside
from requisite_hub.core.results import Result
from requisite_hub.core.schemas import Checker, without_nulls, wrong_arguments
from requisite_hub.core.tools import Permission, Tool
from requisite_hub.errors import HubError, ToolError, Unavailable
from requisite_hub.knowledge.metadata import Metadata, checked

if TYPE_CHECKING:
    from requisite_hub.knowledge.hits import Hit, Hits, Rerank

Where = Metadata | Callable[[Caller], Metadata | Awaitable[Metadata]]
"""A filter, or a function that gives the filter for a caller."""

_INPUT: Json = {
    "type": "object",
    "properties": {
        "query": {"type": "string", "description": "A question, or words that the passage has.", "maxLength": 4000},
        "limit": {"type": "integer", "minimum": 1, "maximum": 100, "default": 5},
    },
    "required": ["query"],
}
_HIT: Json = {key: {"type": "string"} for key in ("text", "source", "place", "heading")} | {"score": {"type": "number"}}
_OUTPUT = {
    "type": "object",
    "properties": {
        "results": {"type": "array", "items": {"type": "object", "properties": _HIT, "required": list(_HIT)}},
        "notice": {"type": "string"},
    },
    "required": ["results"],
}
_checker = cache(lambda: Checker(_INPUT))


class Searchable(Protocol):
    """What the tool needs of a `Retriever`."""

    name: str

    async def asearch(self, query: str, limit: int, *, where: Metadata | None, rerank: "Rerank | None") -> "Hits": ...

    async def asources(self) -> list[str]: ...

    async def aclose(self) -> None: ...


class KnowledgeTool(Tool):
    stands_for = "knowledge_base"

    def __init__(
        self,
        name: str,
        description: str | None,
        open_retriever: Callable[[], Searchable],
        where: Where | None = None,
        rerank: "Rerank | None" = None,
    ) -> None:
        self._where = where
        self._rerank = rerank
        self._open = open_retriever
        self._opening: asyncio.Task[Searchable | str] | None = None
        self._searches = 0
        self.definition = {
            "name": name,
            "description": description or f"Search the documents of '{name}'. Cite the source of each passage you use.",
            "inputSchema": _INPUT,
            "outputSchema": _OUTPUT,
            "annotations": {**Permission.READ_ONLY.annotations, "openWorldHint": False},
        }

    async def problem(self) -> str | None:
        opened = await self._opened()
        return opened if isinstance(opened, str) else None

    async def _opened(self) -> Searchable | str:
        """The retriever, or why there is none. Opening goes on if a caller gives up, and a failure is tried again."""

        def attempt() -> Searchable | str:
            try:
                return self._open()
            except HubError as error:
                return str(error)

        opening = self._opening = self._opening or portal.spawn(portal.in_thread(attempt))
        if isinstance(opened := await asyncio.shield(opening), str):
            self._opening = None
        return opened

    async def call(self, arguments: Json, context: CallContext) -> Result:
        arguments = without_nulls(arguments)
        if faults := _checker().faults(arguments):
            return wrong_arguments(self.name, _INPUT, faults)
        if isinstance(retriever := await self._opened(), str):
            raise Unavailable(retriever)
        self._searches += 1
        try:
            where = await self._filter(context)
            limit = int(arguments.get("limit", 5))
            hits = await retriever.asearch(arguments["query"], limit, where=where, rerank=self._rerank)
            empty = not (hits or hits.notice or where) and not await retriever.asources()
        except HubError as error:
            return Result.error(str(error))
        finally:
            self._searches -= 1
        notice = f"Nothing is indexed yet. Run: requisite-hub index {retriever.name} PATH" if empty else hits.notice
        passages = [f"[{number}] {hit.citation}\n{hit.text}" for number, hit in enumerate(hits, 1)]
        noted = {"notice": redact(notice)} if notice else {}
        text = "\n\n".join([*(passages or ["No passage fits."]), *noted.values()])
        return Result.of_text(text, {"results": list(map(_as_json, hits)), **noted})

    async def _filter(self, context: CallContext) -> Metadata | None:
        if not callable(self._where):
            return self._where
        try:
            # None and {} are no filter elsewhere. Here they are a slip, which must not show every tenant's documents.
            if where := checked(await call_inside(context, self._where, context.caller), "where"):
                return where
            raise HubError("It returned {}. For those who may see everything, make another tool with no `where`.")
        except ToolError:
            raise
        except Exception as error:
            log.warning("The `where` of '%s' gave no filter for %s.", self.name, context.caller.id, exc_info=error)
            raise ToolError("Nothing was searched: the tool's `where` gave no filter for this caller.") from error

    async def close(self) -> None:
        if self._opening and self._opening.done() and not isinstance(retriever := self._opening.result(), str):
            await retriever.aclose()

    async def retire(self) -> None:
        """Close once the searches under way have ended."""
        while self._searches:
            await asyncio.sleep(0.1)
        await self.close()


def _as_json(hit: "Hit") -> Json:
    """Metadata is the application's own, and is not shown to a model."""
    return {key: getattr(hit, key) for key in _HIT} | {"source": hit.cited_as or hit.source}
