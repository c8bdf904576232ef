"""Helpers for testing programs that use the hub."""

from requisite_hub.testing.scripted import ScriptedModel, call

__all__ = ["ScriptedModel", "call"]
