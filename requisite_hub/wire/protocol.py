"""The protocol's fixed words. Importing them from `mcp` would add 0.7 s to every start; a test holds them equal."""

from requisite_hub._runtime.codec import Json, encode
from requisite_hub._runtime.version import __version__

OLD_VERSIONS = ("2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25")
"""The era of the `initialize` handshake and sessions."""
NEW_VERSIONS = ("2026-07-28",)
"""The era in which each request stands alone."""

VERSION_KEY = "io.modelcontextprotocol/protocolVersion"
CLIENT_INFO_KEY = "io.modelcontextprotocol/clientInfo"
CAPABILITIES_KEY = "io.modelcontextprotocol/clientCapabilities"
LOG_LEVEL_KEY = "io.modelcontextprotocol/logLevel"
SERVER_INFO_KEY = "io.modelcontextprotocol/serverInfo"
SUBSCRIPTION_KEY = "io.modelcontextprotocol/subscriptionId"
TASKS_EXTENSION = "io.modelcontextprotocol/tasks"
APPS_EXTENSION = "io.modelcontextprotocol/ui"

HUBS_KEY = "requisite-hub/hubs"
"""In a tool list's `_meta`: the hubs that it came through, so that a loop is noticed."""
LEFT_OUT_KEY = "requisite-hub/left-out"
"""In a list's `_meta`: a sentence about each item that could not be served."""
ENDPOINT_KEY = "requisite-hub/endpoint"
"""In a REST operation's `_meta`: a fingerprint of its method and address, which a pin or a yes then covers."""
RESTARTED_KEY = "requisite-hub/restarted"

PARSE_ERROR = -32700
INVALID_REQUEST = -32600
METHOD_NOT_FOUND = -32601
INVALID_PARAMS = -32602
INTERNAL_ERROR = -32603
RESOURCE_NOT_FOUND = -32002
URL_ELICITATION_REQUIRED = -32042
# The hub's own codes lie outside the range that JSON-RPC reserves.
LIMIT_REACHED = -31001
SERVER_FAILED = -31002

NAMED_BY = {"tools/call": "name", "prompts/get": "name", "resources/read": "uri"}
"""For each method, the parameter that a new-era HTTP request repeats in its Mcp-Name header."""
NAMED_BY |= dict.fromkeys(("tasks/get", "tasks/update", "tasks/cancel"), "taskId")
LOG_LEVELS = ("debug", "info", "notice", "warning", "error", "critical", "alert", "emergency")
INFO = {"name": "requisite-hub", "version": __version__}


def mirrors_arguments(tool: Json) -> bool:
    """Whether a tool wants some of its arguments repeated in HTTP headers. Very few do."""
    return b'"x-mcp-header"' in encode(tool.get("inputSchema"))


def parameter_headers(tool: Json, arguments: Json) -> dict[str, str] | None:
    if not mirrors_arguments(tool):
        return None
    from requisite_hub.wire.sdk import inbound

    return inbound.mcp_param_headers(inbound.x_mcp_header_map(tool["inputSchema"]), arguments)
