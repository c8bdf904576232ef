"""A client for version 0.1 of the MCP registry's API."""

import json
from collections.abc import Iterator, Sequence
from typing import Any
from urllib.parse import quote, urlencode

import httpx2

from requisite_hub._runtime import portal
from requisite_hub._runtime.bodies import read_at_most
from requisite_hub._runtime.codec import Json
from requisite_hub.errors import ConfigError, Unavailable, describe
from requisite_hub.upstream.network import network_client

OFFICIAL = "https://registry.modelcontextprotocol.io"
_STATUS = "io.modelcontextprotocol.registry/official"
_PAGE = 100
"""The most that the official registry gives at once."""
_PAGES = 20
_LARGEST = 20_000_000
_TIMEOUT = 30


class Registry:
    def __init__(self, url: str) -> None:
        if not url.startswith(("http://", "https://")):
            raise ConfigError("registry: start the address with http:// or https://.")
        self._url = url.rstrip("/").removesuffix("/v0.1")
        self.stopped_early = False
        """Whether the last search had more pages than it read."""

    def search(self, words: Sequence[str]) -> list[Json]:
        """Returns the latest `server.json` of each server that has all the words, and one of them in its name.

        The API looks for one piece of text, and in names alone.
        """
        found = {}
        for word in words:
            for server in self._named(word):
                text = " ".join(str(server.get(key, "")) for key in ("name", "title", "description")).lower()
                if all(wanted.lower() in text for wanted in words):
                    found[server["name"]] = server
        return list(found.values())

    def _named(self, word: str) -> Iterator[Json]:
        query = {"search": word, "version": "latest", "limit": str(_PAGE)}
        for _ in range(_PAGES):
            page = self._get(f"servers?{urlencode(query)}") or {}
            if not isinstance(page.get("servers"), list):
                raise self._not_a_registry()
            for item in page["servers"]:
                if _is_entry(item) and status_of(item) != "deleted":
                    yield item["server"]
            cursor = (page.get("metadata") or {}).get("nextCursor")
            if not cursor or cursor == query.get("cursor"):
                return
            query["cursor"] = cursor
        self.stopped_early = True

    def entry(self, name: str, version: str) -> Json:
        """Returns the registry's entry for one version of a server: its `server.json`, and its status."""
        item = self._get(f"servers/{quote(name, safe='')}/versions/{quote(version, safe='')}")
        if item is None:
            wanted = f"'{name}'" if version == "latest" else f"version {version} of '{name}'"
            raise ConfigError(f"The registry has no {wanted}. Find its full name: requisite-hub search WORDS")
        if not _is_entry(item):
            raise self._not_a_registry()
        if status_of(item) == "deleted":
            raise ConfigError(f"The registry has withdrawn '{name}', as it does with spam and malware.")
        return item

    def _get(self, path: str) -> Json | None:
        try:
            body = portal.run(_fetch(f"{self._url}/v0.1/{path}"))
        except httpx2.HTTPStatusError as error:
            status = error.response.status_code
            if status == 404:
                return None
            raise Unavailable(f"The registry at {self._url} answered HTTP {status}. Try again later.") from error
        except (httpx2.HTTPError, httpx2.InvalidURL) as error:
            reason = describe(error)
            raise Unavailable(f"The registry at {self._url} cannot be reached: {reason}. Check the network.") from error
        try:
            answer = json.loads(body or b"")
        except ValueError as error:
            raise self._not_a_registry() from error
        if not isinstance(answer, dict):
            raise self._not_a_registry()
        return answer

    def _not_a_registry(self) -> Unavailable:
        return Unavailable(f"{self._url} does not answer as an MCP registry does. Check `registry` in the config.")


async def _fetch(url: str) -> bytes | None:
    """Returns None for an answer that is too large."""
    async with (
        network_client(timeout=_TIMEOUT) as client,
        client.stream("GET", url, headers={"Accept": "application/json"}, follow_redirects=True) as response,
    ):
        return await read_at_most(_LARGEST, response.raise_for_status().aiter_bytes())


def _is_entry(item: Any) -> bool:
    return isinstance(item, dict) and isinstance(item.get("server"), dict) and "name" in item["server"]


def status_of(item: Json) -> str:
    """Returns active, deprecated or deleted."""
    return str(((item.get("_meta") or {}).get(_STATUS) or {}).get("status", "active"))
