"""Each change of a run's state, as the statements of one transaction.

A change is conditional on the state that it starts from, so only one hub can make it, and it is safe to repeat. One
that bears on several rows first locks their root. Those that can make runs ready return them.
"""

import time
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite

from requisite_hub._runtime.codec import Json
from requisite_hub.core.questions import yes
from requisite_hub.runs.questions import HELD
from requisite_hub.runs.tables import BRIEF, PARKED, PENDING, RUNNING, STRANDED, marks, questions, runs

Row = sa.Row[Any]
_ASLEEP = (PARKED, STRANDED)
_LOCK = runs.update().where(runs.c.id == sa.bindparam("root_id"), runs.c.ended.is_(None))


class Claim(NamedTuple):
    """One hub's hold on a run. It lapses when the run ends, rests or is taken from that hub."""

    run: str
    segment: int


def insert(connection: sa.Connection, table: sa.Table) -> Any:
    """Returns an INSERT that can say what to do on a conflict."""
    return (sqlite if connection.dialect.name == "sqlite" else postgresql).insert(table)


def holds(claim: Claim) -> sa.ColumnElement[bool]:
    held = sa.and_(runs.c.state == RUNNING, runs.c.owner.is_not(None))
    return sa.and_(runs.c.id == claim.run, runs.c.segment == claim.segment, held)


def is_ready() -> sa.ColumnElement[bool]:
    return sa.and_(runs.c.state == RUNNING, runs.c.owner.is_(None))


def withdrawal(run: str, which: sa.ColumnElement[bool]) -> sa.Delete:
    return questions.delete().where(questions.c.run == run, questions.c.answer.is_(None), which)


def _change(connection: sa.Connection, *where: sa.ColumnElement[bool], **values: object) -> list[Row]:
    statement = runs.update().where(*where).values({"updated": time.time(), **values})
    return list(connection.execute(statement.returning(*BRIEF)))


def _lock(connection: sa.Connection, root: str) -> bool:
    """Returns False if the root has ended."""
    return bool(connection.execute(_LOCK, {"root_id": root, "updated": time.time()}).rowcount)


def add_late(connection: sa.Connection, row: Json) -> None:
    """Stores a run as ready, after a try that met an outage. If that try got through, its claim is let go."""
    connection.execute(insert(connection, runs).on_conflict_do_nothing(), row | {"owner": None})
    if row.get("owner"):
        same = runs.c.started == row["started"], runs.c.owner == row["owner"]
        _change(connection, holds(Claim(row["id"], 1)), *same, owner=None)


def claim(connection: sa.Connection, row: Row, hub: str) -> Claim | None:
    """Begins the next segment of a ready run, unless the run has moved on since `row` was read."""
    taken = Claim(row.id, row.segment + 1)
    same = runs.c.id == row.id, runs.c.segment == row.segment, runs.c.definition == row.definition, is_ready()
    if _change(connection, *same, owner=hub, segment=taken.segment, queue=None):
        if row.segment:  # The other questions stay open, since the replay is about to ask them again.
            connection.execute(withdrawal(row.id, questions.c.id.startswith(HELD)))
        return taken
    # An earlier try may have got through just as its connection broke.
    return taken if connection.scalar(sa.select(runs.c.owner).where(holds(taken))) == hub else None


def release(connection: sa.Connection, claim: Claim, values: Json) -> list[Row]:
    """Lets go of a run that is ready to go on."""
    return _change(connection, holds(claim), owner=None, **values)


def park(connection: sa.Connection, claim: Claim, root: str, awaited: Collection[str], values: Json) -> list[Row]:
    """Lets go of a run that waits. If an answer has just come, the run is ready again at once."""
    _lock(connection, root)
    asked = questions.c.run == claim.run, questions.c.id.in_(list(awaited))
    if connection.scalar(sa.select(sa.exists().where(*asked, questions.c.answer.is_not(None)))):
        return release(connection, claim, {**values, "crashes": 0, "state": RUNNING})
    parked = _change(connection, holds(claim), **{"state": PARKED, "owner": None, "crashes": 0, **values})
    if not parked:
        return []
    connection.execute(withdrawal(claim.run, questions.c.id.not_in(list(awaited))))
    return _advance(connection, parked[0]) if parked[0].batch and parked[0].state == PARKED else []


def end(connection: sa.Connection, claim: Claim, root: str, values: Json) -> list[Row]:
    if root != claim.run:
        _lock(connection, root)
    ended = _change(connection, holds(claim), owner=None, ended=time.time(), **values)
    if not ended:
        return []
    if root == claim.run:
        _cancel(connection, runs.c.root == root)
        return []
    if values.get("keep_going") is False:  # Its failure is one that no Map collects.
        _cancel(connection, runs.c.batch == ended[0].batch, runs.c.state.in_((PENDING, *_ASLEEP)))
    return _advance(connection, ended[0])


def _cancel(connection: sa.Connection, *which: sa.ColumnElement[bool]) -> list[Row]:
    unfinished = runs.c.state.in_((RUNNING, PENDING, *_ASLEEP))
    return _change(connection, *which, unfinished, state="cancelled", owner=None, ended=time.time())


def cancel(connection: sa.Connection, root: str) -> list[Row]:
    """Ends a run with all its items, and returns those."""
    return _cancel(connection, runs.c.root == root) if _lock(connection, root) else []


def answer(connection: sa.Connection, root: str, run: str, id: str, reply: Json) -> list[Row] | None:
    """Keeps the first answer, and wakes the run. Returns None if it has ended, or the question is not open."""
    still_open = questions.c.run == run, questions.c.id == id, questions.c.answer.is_(None)
    if not _lock(connection, root):
        return None
    if not connection.execute(questions.update().where(*still_open).values(answer=reply)).rowcount:
        return None
    return _wake(connection, run)


def _wake(connection: sa.Connection, run: str) -> list[Row]:
    state = sa.case((runs.c.batch.is_(None), RUNNING), else_=PENDING)
    woken = _change(connection, runs.c.id == run, runs.c.state.in_(_ASLEEP), state=state)
    return _advance(connection, woken[0]) if woken and woken[0].batch else woken


def redefine(connection: sa.Connection, root: str, definition: str) -> list[Row]:
    """Has a run and its items go on under this definition."""
    _change(connection, runs.c.root == root, runs.c.ended.is_(None), definition=definition)
    for row in _change(connection, runs.c.root == root, runs.c.state == STRANDED, state=RUNNING):
        connection.execute(withdrawal(row.id, questions.c.id.startswith(HELD)))
    return list(connection.execute(sa.select(*BRIEF).where(runs.c.root == root, is_ready())))


def add_items(connection: sa.Connection, claim: Claim, items: Sequence[Json], state: Json) -> list[Row] | None:
    """Stores a batch unless it is there, and a wait for it whose id is the batch's. None if the claim has lapsed.

    The wait has the one copy of the `context.state` that the items start from.
    """
    root, batch = items[0]["root"], items[0]["batch"]
    if not _lock(connection, root) or not connection.scalar(sa.select(sa.exists().where(holds(claim)))):
        return None
    one = sa.select(*BRIEF).where(runs.c.batch == batch).limit(1)
    if connection.execute(one).first() is None:
        connection.execute(runs.insert(), items)
    else:  # A budget may have been raised for `runs retry`.
        renewed = [{"item": item["id"], "start": item["start"], "keep_going": item["keep_going"]} for item in items]
        connection.execute(runs.update().where(runs.c.id == sa.bindparam("item"), runs.c.state == PENDING), renewed)
    wait = {"run": claim.run, "id": batch, "asked": time.time(), "question": {"kind": "items", "state": state}}
    connection.execute(insert(connection, questions).values(wait).on_conflict_do_nothing())
    return _advance(connection, connection.execute(one).one())


def _advance(connection: sa.Connection, item: Row) -> list[Row]:
    """Makes the next items of a batch ready, or if it is over, its parent."""

    def those(*states: str) -> sa.Select[Any]:
        return sa.select(runs.c.id).where(runs.c.batch == item.batch, runs.c.state.in_(states))

    going = len(connection.execute(those(RUNNING)).all())
    given_up = not item.keep_going and connection.scalar(sa.select(those("failed").exists()))
    if not given_up and going < item.at_once:
        next_ones = those(PENDING).order_by(runs.c.position).limit(item.at_once - going)
        if ready := _change(connection, runs.c.id.in_(next_ones), state=RUNNING):
            return sorted(ready, key=lambda row: row.position)
    if going or (not given_up and connection.scalar(sa.select(those(*_ASLEEP).exists()))):
        return []
    if given_up:
        _cancel(connection, runs.c.batch == item.batch)
    wait = questions.c.run == item.parent, questions.c.id == item.batch, questions.c.answer.is_(None)
    over = connection.execute(questions.update().where(*wait).values(answer=yes({}))).rowcount
    return _wake(connection, item.parent) if over else []


def retry(connection: sa.Connection, root: Row, void: dict[str, dict[str, int]]) -> list[Row]:
    """Takes a failed run on. `void` has the steps to take again, for the run and each item that goes on with it."""
    again = {"ended": None, "crashes": 0, "queue": None}
    same = runs.c.id == root.id, runs.c.state == "failed", runs.c.segment == root.segment
    ready = _change(connection, *same, state=RUNNING, **again)
    if not ready:
        return []
    items: list[Row] = []
    for run, steps in void.items():
        if run != root.id:
            items += _change(connection, runs.c.id == run, state=PENDING, **again)
            if not steps:  # It was only cancelled, so its answers stand.
                continue
        connection.execute(runs.update().where(runs.c.id == run).values(retried=steps))
        for key in steps:
            of_step = marks.c.key.startswith(f"{key}~", autoescape=True)
            connection.execute(marks.delete().where(marks.c.run == run, of_step))
        _forget_verdicts(connection, run, root.segment)
    for item in {item.batch: item for item in items}.values():
        connection.execute(questions.delete().where(questions.c.run == item.parent, questions.c.id == item.batch))
    connection.execute(questions.delete().where(questions.c.root == root.id, questions.c.answer.is_(None)))
    return ready


def _forget_verdicts(connection: sa.Connection, run: str, segment: int) -> None:
    """A yes or no was for the try that failed. It stays on record, under an id that no replay asks for."""
    for row in connection.execute(sa.select(questions).where(questions.c.run == run)).all():
        if row.question["kind"] in ("approval", "outcome_unknown", "blocked") and "~" not in row.id:
            renamed = questions.update().where(questions.c.run == run, questions.c.id == row.id)
            connection.execute(renamed.values(id=f"{row.id}~{segment}"))
