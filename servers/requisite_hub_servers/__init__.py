"""The built-in MCP servers. They use only what `requisite_hub` gives any package, and also run alone."""
