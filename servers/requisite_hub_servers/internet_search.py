"""Web search: through Brave or SearXNG when one is configured, and otherwise with no key."""

import asyncio
import html
import re
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Annotated, Any

from pydantic import Field

from requisite_hub import BuiltinSetup, ConfigError, Permission, Tool, ToolError
from requisite_hub_servers.support.services import SECONDS, ask_service
from requisite_hub_servers.support.tools import offer


@dataclass
class Hit:
    title: str
    url: str
    snippet: str


@dataclass
class Hits:
    results: list[Hit]
    engine: str


def build(
    setup: BuiltinSetup,
    *,
    brave_key: str | None = None,
    brave_url: str = "https://api.search.brave.com/res/v1/web/search",
    searxng_url: str | None = None,
    backend: str = "duckduckgo",
) -> list[Tool]:
    if brave_key and searxng_url:
        raise ConfigError("it has both brave_key and searxng_url. Keep one, or declare a server for each.")
    if not (brave_key or searxng_url or find_spec("ddgs")):
        raise ConfigError("searching with no key needs a library: pip install ddgs. Or set searxng_url or brave_key.")

    @offer(Permission.READ_ONLY, open_world=True)
    async def internet_search(
        query: Annotated[str, Field(pattern=r"\S", max_length=400)], limit: Annotated[int, Field(ge=1, le=20)] = 8
    ) -> Hits:
        """Search the web. Gives the title, address and a snippet of each page."""
        if brave_key:
            return Hits((await _brave(brave_url, brave_key, query, limit))[:limit], "brave")
        if searxng_url:
            return Hits((await _searxng(searxng_url, query))[:limit], "searxng")
        return Hits((await asyncio.to_thread(_keyless, backend, query, limit))[:limit], backend)

    return [internet_search]


async def _brave(url: str, key: str, query: str, limit: int) -> list[Hit]:
    advice = dict.fromkeys((401, 403, 422), "Check brave_key, and keep the query under 50 words.")
    answer = await ask_service("Brave Search", url, {"q": query, "count": limit}, {"X-Subscription-Token": key}, advice)
    hits = _hits((answer.get("web") or {}).get("results") or [], "url", "description")
    return [Hit(_unmarked(hit.title), hit.url, _unmarked(hit.snippet)) for hit in hits]


def _unmarked(text: str) -> str:
    return html.unescape(re.sub("</?strong>", "", text))


async def _searxng(url: str, query: str) -> list[Hit]:
    advice = {403: "Add json to search.formats in its settings.yml."}
    address = url.rstrip("/").removesuffix("/search") + "/search"
    answer = await ask_service("SearXNG", address, {"q": query, "format": "json"}, advice=advice)
    if not answer.get("results") and (failed := answer.get("unresponsive_engines")):
        raise ToolError(f"SearXNG found nothing, and these of its engines failed: {failed}. Try again later.")
    return _hits(answer.get("results") or [], "url", "content")


def _keyless(backend: str, query: str, limit: int) -> list[Hit]:
    from ddgs import DDGS
    from ddgs.engines import ENGINES
    from ddgs.exceptions import DDGSException

    # The library would send the query to every engine in place of one that it does not know.
    if not {name.strip() for name in backend.split(",")} <= set(ENGINES["text"]):
        raise ToolError(f"There is no backend '{backend}'. In the config, choose from {', '.join(ENGINES['text'])}.")
    try:
        return _hits(DDGS(timeout=SECONDS).text(query, max_results=limit, backend=backend), "href", "body")
    except DDGSException as error:
        raise ToolError(
            f"The search through {backend} gave nothing ({str(error)[:200]}). Try other words. "
            "If it keeps failing, the engine is turning scripts away: set searxng_url or brave_key."
        ) from error


def _hits(results: list[dict[str, Any]], url: str, snippet: str) -> list[Hit]:
    return [Hit(item.get("title") or "", item[url], item.get(snippet) or "") for item in results if item.get(url)]
