"""A resource keeps its URI. Only where two servers have the same one does the later server's get an alias."""

from requisite_hub._runtime.codec import Json
from requisite_hub.namespace.names import clean
from requisite_hub.upstream.server import Server

_PAGE = "ui://"


def _prefixes(server: Server) -> tuple[str, str]:
    """Return what the alias of an app's page begins with, and that of any other resource."""
    name = clean(server.name)
    return f"{_PAGE}hub.{name}/", f"hub://{name}/"


def alias(server: Server, uri: str) -> str:
    page, other = _prefixes(server)
    # The apps extension allows a page no other scheme.
    return page + uri.removeprefix(_PAGE) if uri.startswith(_PAGE) else other + uri


def unalias(server: Server, uri: str) -> str | None:
    """Return the server's own URI, or None if this is not one of its aliases."""
    page, other = _prefixes(server)
    if uri.startswith(page):
        return _PAGE + uri.removeprefix(page)
    return uri.removeprefix(other) if uri.startswith(other) else None


def _app_settings(tool: Json) -> Json:
    ui = (tool.get("_meta") or {}).get("ui")
    return ui if isinstance(ui, dict) else {}


def app_of(tool: Json) -> str | None:
    """Return the page that the apps extension shows for a tool."""
    uri = _app_settings(tool).get("resourceUri")
    return uri if isinstance(uri, str) else None


def is_visible_to(audience: str, tool: Json) -> bool:
    """Say whether the tool's server lets the "model", or the "app", call it."""
    visibility = _app_settings(tool).get("visibility")
    return visibility is None or (isinstance(visibility, list | str) and audience in visibility)


def separate_apps(tools_of: dict[Server, dict[str, Json] | None]) -> dict[str, Server]:
    """Make each tool point at its own server's page. Returns the server of each page, by published URI."""
    owners: dict[str, Server] = {}
    for server, tools in tools_of.items():
        moved: dict[str, Json] = {}
        for name, tool in (tools or {}).items():
            if "_meta" in tool and (uri := app_of(tool)) and owners.setdefault(uri, server) is not server:
                own = alias(server, uri)
                meta: Json = {key: own if value == uri else value for key, value in tool["_meta"].items()}
                moved[name] = {**tool, "_meta": {**meta, "ui": {**meta["ui"], "resourceUri": own}}}
                owners[own] = server
        if tools and moved:
            tools_of[server] = tools | moved  # A copy: the server shares its own with other tables.
    return owners
