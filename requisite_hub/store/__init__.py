"""Lasting state, in SQLite or Postgres."""
