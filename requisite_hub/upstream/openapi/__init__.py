"""Serves a REST API as a server, from its OpenAPI document."""
