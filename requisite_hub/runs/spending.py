"""Counts what a run and its items, on whichever hubs, have spent of the budgets that they share."""

from collections.abc import Mapping

import sqlalchemy as sa

from requisite_hub.runs.tables import spent
from requisite_hub.runs.transitions import Row, insert

_TOTAL = ""


def add(connection: sa.Connection, run: Row, so_far: Mapping[str, float]) -> dict[str, float]:
    """Takes all that a run or item has spent of each budget, so a replay adds nothing. Returns the totals."""
    totals = {}
    for budget, usd in sorted(so_far.items()):  # One order for all, so that no two wait for each other.
        total = _increase(connection, run, budget, _TOTAL, 0.0)  # This locks the budget.
        own = spent.c.run == run.root, spent.c.budget == budget, spent.c.spender == run.id
        more = usd - (connection.scalar(sa.select(spent.c.usd).where(*own)) or 0.0)
        if more > 0:
            _increase(connection, run, budget, run.id, more)
            total = _increase(connection, run, budget, _TOTAL, more)
        totals[budget] = total
    return totals


def _increase(connection: sa.Connection, run: Row, budget: str, spender: str, usd: float) -> float:
    statement = insert(connection, spent).values(run=run.root, budget=budget, spender=spender, usd=usd)
    statement = statement.on_conflict_do_update(index_elements=list(spent.primary_key), set_={"usd": spent.c.usd + usd})
    return float(connection.scalar(statement.returning(spent.c.usd)))
