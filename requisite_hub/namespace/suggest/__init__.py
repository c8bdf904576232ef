"""Drafts capabilities from the tools that servers have."""
