"""Edits the config's servers for the commands that manage them, and finds servers in an MCP registry."""
