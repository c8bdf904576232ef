"""Adds the hub to hosts, and takes it out again."""
