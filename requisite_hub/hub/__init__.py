"""Wires the parts into a hub."""
