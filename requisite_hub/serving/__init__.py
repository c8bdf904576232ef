"""The MCP edge: stdio, HTTP and in-process clients, of both protocol eras."""
