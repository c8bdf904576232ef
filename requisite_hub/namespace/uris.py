"""A resource keeps its URI. Only where two servers have the same one does the later server's get an alias."""

from requisite_hub._runtime.codec import Json
from requisite_hub.namespace.names import clean
from requisite_hub.upstream.server import Server


def alias(server: Server, uri: str = "") -> str:
    return f"hub://{clean(server.name)}/{uri}"


def app_of(tool: Json) -> str | None:
    """The page that the apps extension shows for a tool."""
    ui = (tool.get("_meta") or {}).get("ui")
    uri = ui.get("resourceUri") if isinstance(ui, dict) else None
    return uri if isinstance(uri, str) else None


def separate_apps(tools_of: dict[Server, dict[str, Json] | None]) -> dict[str, Server]:
    """Make each tool point at its own server's page. Returns the server of each page, by published URI."""
    owners: dict[str, Server] = {}
    for server, tools in tools_of.items():
        for name, tool in (tools or {}).items():
            if tools and (uri := app_of(tool)) and owners.setdefault(uri, server) is not server:
                meta: Json = {
                    key: alias(server, uri) if value == uri else value for key, value in tool["_meta"].items()
                }
                tools[name] = {**tool, "_meta": {**meta, "ui": {**meta["ui"], "resourceUri": alias(server, uri)}}}
                owners[alias(server, uri)] = server
    return owners
