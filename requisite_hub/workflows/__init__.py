"""Workflows: agents and other steps, composed."""
