"""Prompt templates, published as MCP prompts."""

from requisite_hub.hub.part import Part


class Prompts(Part):
    pass
