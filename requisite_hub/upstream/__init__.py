"""Connections to the servers behind the hub."""
