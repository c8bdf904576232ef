"""Turns servers and local tools into one set of names, and picks a source for each call."""
