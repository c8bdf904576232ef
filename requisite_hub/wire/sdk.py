"""The parts of the MCP SDK that judge headers and URIs. It is slow to import, so import this where it is needed.

Any module that may be the first to load the SDK imports `mcp` itself before a submodule. A thread that comes at a
submodule while another is loading the package would leave both half made.
"""

import mcp  # noqa: F401
from mcp.shared import inbound, uri_template

__all__ = ["inbound", "uri_template"]
