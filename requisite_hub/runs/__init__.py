"""Runs that are kept: their records, their checkpoints, and replay."""
