"""Web search: through Brave or SearXNG when one is configured, and otherwise with no key."""

import asyncio
import html
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from importlib.util import find_spec
from typing import Annotated, Any

from pydantic import Field

from requisite_hub import BuiltinSetup, ConfigError, Permission, Tool, ToolError
from requisite_hub_servers.support.services import SECONDS, ask_service
from requisite_hub_servers.support.tools import offer


@dataclass
class WebHit:
    title: str
    url: str
    snippet: str


@dataclass
class WebHits:
    results: list[WebHit]
    engine: str
    notes: list[str] = field(default_factory=list)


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
    ) -> WebHits:
        """Search the web. Gives the title, address and a snippet of each page."""
        if brave_key:
            return WebHits((await _brave(brave_url, brave_key, query, limit))[:limit], "brave")
        if searxng_url:
            return await _searxng(searxng_url, query, limit)
        return WebHits((await asyncio.to_thread(_keyless, backend, query, limit))[:limit], backend)

    return [internet_search]


async def _brave(url: str, key: str, query: str, limit: int) -> list[WebHit]:
    advice = dict.fromkeys((401, 403, 422), "Check brave_key, and keep the query under 50 words.")
    # Left to itself, Brave searches for its own spelling of the query.
    asked: dict[str, str | int] = {"q": query, "count": limit, "spellcheck": "false"}
    answer = await ask_service("Brave Search", url, asked, {"X-Subscription-Token": key}, advice, key)
    if (altered := (answer.get("query") or {}).get("altered")) and altered != query:
        raise ToolError(f"Brave searched for '{altered}' in place of these words. Search for that if it is meant.")
    hits = _hits((answer.get("web") or {}).get("results") or [], "url", "description")
    return [WebHit(_unmarked(hit.title), hit.url, _unmarked(hit.snippet)) for hit in hits]


def _unmarked(text: str) -> str:
    return html.unescape(re.sub("</?strong>", "", text))


async def _searxng(url: str, query: str, limit: int) -> WebHits:
    if bang := re.search(r"(?<!\S)!!\S*", query):
        raise ToolError(f"SearXNG takes '{bang[0]}' as an order to go to another site. Put it in quotes, or drop it.")
    advice = {
        403: "Add json to search.formats in its settings.yml.",
        429: "If its limiter is on, that holds scripts back: add this machine to pass_ip in its limiter.toml.",
    }
    address = url.rstrip("/").removesuffix("/search") + "/search"
    # Its limiter turns away a request that lacks either of these.
    headers = {"Accept": "application/json, text/html;q=0.1", "Accept-Language": "*"}
    answer = await ask_service("SearXNG", address, {"q": query, "format": "json"}, headers, advice)
    hits = [*_direct_answers(answer), *_hits(answer.get("results") or [], "url", "content")]
    failed = answer.get("unresponsive_engines")
    if failed and not hits:
        raise ToolError(f"SearXNG found nothing, and these of its engines failed: {failed}. Try again later.")
    return WebHits(
        hits[:limit], "searxng", [f"These engines failed, so pages may be missing: {failed}."] * bool(failed)
    )


def _direct_answers(answer: dict[str, Any]) -> Iterator[WebHit]:
    """Calculations, conversions and Wikipedia's articles come beside the results, and not among them."""
    for item in answer.get("answers") or []:
        # Older versions give plain text, and some kinds of answer have fields of their own.
        fields = item if isinstance(item, dict) else {"answer": item}
        text = fields.get("answer") or json.dumps(fields, ensure_ascii=False)[:2000]
        yield WebHit("Answer", fields.get("url") or "", str(text))
    for box in answer.get("infoboxes") or []:
        links = [link.get("url") for link in box.get("urls") or []]
        facts = [f"{fact.get('label')}: {fact.get('value')}." for fact in box.get("attributes") or []]
        text = " ".join(filter(None, (box.get("content"), *facts)))
        yield WebHit(box.get("infobox") or "", box.get("id") or next(filter(None, links), ""), text)


def _keyless(backend: str, query: str, limit: int) -> list[WebHit]:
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


def _hits(results: list[dict[str, Any]], url: str, snippet: str) -> list[WebHit]:
    return [WebHit(item.get("title") or "", item[url], item.get(snippet) or "") for item in results if item.get(url)]
