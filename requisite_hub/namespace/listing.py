"""One server's tools as entries. Every table in which the server has these same tools shares them."""

from requisite_hub._runtime.codec import Json
from requisite_hub.core.context import CallContext
from requisite_hub.namespace.entry import Entry
from requisite_hub.namespace.sources import ServerSource
from requisite_hub.namespace.uris import app_of, is_visible_to
from requisite_hub.upstream.server import Server


class ServerEntries:
    def __init__(self, server: Server, tools: dict[str, Json] | None, context: CallContext) -> None:
        self.server = server
        self.settings = server.settings
        self.tools = tools
        """By the server's own names. None if it has never listed them."""
        catalog = server.catalog(context)
        self.held_back = (
            frozenset(tool["name"] for tool in catalog.tools).difference(tools or ()) if catalog else frozenset()
        )
        """The tools that a rule or a pin keeps out of `tools`."""
        self._own_names = {override.name: tool for tool, override in self.settings.overrides.items() if override.name}
        self.entries = [self.entry(tool) for tool in tools or ()]
        self.page_names: dict[str, str] = {}
        """For a server with an app, the published name of each tool that its page may call."""
        if tools and any(app_of(tool) for tool in tools.values()):
            published = zip(tools, self.entries, strict=True)
            self.page_names = {tool: entry.name for tool, entry in published if is_visible_to("app", entry.definition)}

    def source(self, name: str) -> ServerSource:
        """Make a source of a tool, by the name that the config or the server gives it."""
        return self.own_source(self._own_names.get(name, name))

    def own_source(self, tool: str) -> ServerSource:
        source = ServerSource(self.server, tool, (self.tools or {}).get(tool))
        source.held_back = tool in self.held_back
        source.unlisted = self.tools is None
        return source

    def entry(self, tool: str) -> Entry:
        source = self.own_source(tool)
        source.family = f"{self.server.name}.*"
        return Entry.plain({**(source.definition or {}), "name": source.published_name}, self.server.name, source)
