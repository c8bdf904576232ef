"""One project's runs in the store."""

import time
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any, Concatenate, ParamSpec, TypeVar

import sqlalchemy as sa

from requisite_hub._runtime.codec import Json
from requisite_hub.core.questions import Question
from requisite_hub.runs.tables import BRIEF, ENDED, PARKED, RUNNING, SCHEMA, STRANDED, marks, questions, runs
from requisite_hub.runs.transitions import Claim, Row, holds, insert, is_ready, withdrawal
from requisite_hub.store.database import Database

P = ParamSpec("P")
T = TypeVar("T")

_BULK_SECONDS = 120
"""For a statement whose time grows with the items of a run."""
_CHUNK = 5000
"""Statements take 32,766 values."""
_MARK = """INSERT INTO run_marks (run, key)
SELECT id, ? FROM runs WHERE id = ? AND segment = ? AND state = 'running' AND owner IS NOT NULL {lock}
ON CONFLICT (run, key) DO UPDATE SET key = excluded.key"""
_ONE = runs.c.project == sa.bindparam("project"), runs.c.id == sa.bindparam("id")
_GET = sa.select(runs).where(*_ONE)
_GET_BRIEF = sa.select(*BRIEF).where(*_ONE)


@dataclass(frozen=True)
class RunFilter:
    """Which runs to list. A field that is None does not narrow them."""

    viewer: str | None = None
    """Their own runs, and those that wait for an approval by `viewers_profile`."""
    viewers_profile: str | None = None
    status: str | None = None
    caller: str | None = None
    name: str | None = None
    before: tuple[float, str] | None = None
    """A time of starting, and the id that breaks a tie."""


class Records:
    def __init__(self, database: Database, project: str) -> None:
        self.database = database
        self.project = project
        self._ours = runs.c.project == project
        self._mark = _MARK.format(lock="") if database.is_sqlite else _MARK.format(lock="FOR SHARE").replace("?", "%s")

    async def change(self, work: Callable[Concatenate[sa.Connection, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Runs a function, such as one of `transitions`, in a transaction."""
        return await self.database.run(SCHEMA, lambda connection: work(connection, *args, **kwargs))

    async def change_many(
        self, work: Callable[Concatenate[sa.Connection, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Does what `change` does, with time for all the items of a run."""
        return await self.database.run(
            SCHEMA, lambda connection: work(connection, *args, **kwargs), seconds=_BULK_SECONDS
        )

    async def rows(self, statement: sa.Executable) -> Sequence[Row]:
        return await self.change(_rows, statement)

    async def add(self, rows: list[Json]) -> None:
        """Stores the runs that are not there already."""
        new = [self.new_row(row) for row in rows]
        await self.change(lambda connection: connection.execute(insert(connection, runs).on_conflict_do_nothing(), new))

    async def add_one(self, row: Json) -> Row:
        """Stores a run unless another has its id, and returns the one that is stored."""

        def add(connection: sa.Connection) -> Row:
            added = connection.execute(insert(connection, runs).on_conflict_do_nothing().returning(runs), row).first()
            return added or connection.execute(sa.select(runs).where(runs.c.id == row["id"])).one()

        return await self.change(add)

    def new_row(self, values: Json) -> Json:
        """Returns the values of a run that is ready and has spent nothing, unless they say otherwise."""
        now = time.time()
        usual = {"project": self.project, "root": values["id"], "state": RUNNING, "cost_usd": 0.0}
        return {**usual, "started": now, "updated": now, **values}

    async def get(self, run: str, *, brief: bool = False) -> Row | None:
        query = _GET_BRIEF if brief else _GET
        values = {"project": self.project, "id": run}
        return await self.change(lambda connection: connection.execute(query, values).first())

    async def only_waits_for_items(self, root: str) -> bool:
        """Returns whether a run rests, with no question open. It takes no longer for many items than for few."""
        asks = sa.exists().where(questions.c.root == root, questions.c.answer.is_(None))
        return bool(await self.rows(sa.select(runs.c.id).where(runs.c.id == root, runs.c.state == PARKED, ~asks)))

    async def latest(self, limit: int, which: RunFilter) -> Sequence[Row]:
        asks = sa.exists().where(questions.c.root == runs.c.id, questions.c.answer.is_(None))
        query = sa.select(*BRIEF).where(self._ours, runs.c.parent.is_(None))
        if which.viewer is not None:
            theirs: sa.ColumnElement[bool] = runs.c.caller == which.viewer
            if which.viewers_profile:
                theirs |= runs.c.ended.is_(None) & asks.where(questions.c.approved_by == which.viewers_profile)
            query = query.where(theirs)
        if which.caller is not None:
            query = query.where(runs.c.caller == which.caller)
        if which.name is not None:
            query = query.where(runs.c.name == which.name)
        if which.before:
            query = query.where(sa.tuple_(runs.c.started, runs.c.id) < which.before)
        if which.status in ENDED:
            query = query.where(runs.c.state == which.status)
        elif which.status:
            query = query.where(runs.c.ended.is_(None), asks if which.status == "waiting" else ~asks)
        return await self.rows(query.order_by(runs.c.started.desc(), runs.c.id.desc()).limit(limit))

    async def running(self) -> Sequence[Row]:
        """Returns the runs and items that a hub has or that are ready for one, those that came first first."""
        return await self.rows(sa.select(*BRIEF).where(self._ours, runs.c.state == RUNNING).order_by(runs.c.updated))

    async def running_plain(self) -> Sequence[Row]:
        return await self.rows(
            sa.select(*BRIEF).where(self._ours, runs.c.state == RUNNING, runs.c.definition.is_(None))
        )

    async def running_in(self, root: str) -> Sequence[Row]:
        return await self.rows(sa.select(*BRIEF).where(runs.c.root == root, runs.c.state == RUNNING))

    async def stranded(self) -> Sequence[Row]:
        return await self.rows(sa.select(*BRIEF).where(self._ours, runs.c.state == STRANDED))

    async def tree(self, root: str) -> Sequence[Row]:
        """Returns a run and its items, each batch in order."""
        query = sa.select(runs).where(runs.c.root == root)
        return await self.change_many(_rows, query.order_by(runs.c.started, runs.c.batch, runs.c.position))

    async def outcomes(self, batch: str) -> Sequence[Row]:
        query = sa.select(runs.c.id, runs.c.state, runs.c.segment, runs.c.keep_going, runs.c.ending)
        return await self.change_many(_rows, query.where(runs.c.batch == batch).order_by(runs.c.position))

    async def state_around(self, item: Row) -> Json:
        """Returns the `context.state` that an item starts from."""
        wait = sa.select(questions.c.question).where(questions.c.run == item.parent, questions.c.id == item.batch)
        return next((row.question["state"] for row in await self.rows(wait)), {})

    async def spent_by_items(self, roots: Collection[str]) -> dict[str, Row]:
        """Returns the `items`, those that are `priced`, and their `cost_usd` and `tokens`, for runs that have any."""
        sums = sa.select(
            runs.c.root,
            sa.func.count().label("items"),
            sa.func.count(runs.c.cost_usd).label("priced"),
            sa.func.sum(runs.c.cost_usd).label("cost_usd"),
            sa.func.sum(runs.c.tokens).label("tokens"),
        )
        query = sums.where(runs.c.parent.is_not(None)).group_by(runs.c.root)
        return {row.root: row for row in await self._among(query, runs.c.root, roots)}

    async def _among(
        self, query: "sa.Select[*tuple[Any, ...]]", column: sa.Column[str], ids: Collection[str]
    ) -> list[Row]:
        listed = list(ids)
        found: list[Row] = []
        for start in range(0, len(listed), _CHUNK):
            found += await self.rows(query.where(column.in_(listed[start : start + _CHUNK])))
        return found

    async def update(self, changes: Sequence[tuple[Claim, Json]]) -> None:
        """Changes the runs whose claims still hold."""

        def update(connection: sa.Connection) -> None:
            for claim, values in changes:
                connection.execute(runs.update().where(holds(claim)).values({"updated": time.time(), **values}))

        if changes:
            await self.change(update)

    async def update_cancelled(self, claim: Claim, values: Json) -> None:
        """Records what a run had spent when it heard that it was cancelled."""
        last = runs.c.id == claim.run, runs.c.segment == claim.segment, runs.c.state == "cancelled"
        await self.rows(runs.update().where(*last).values(values))

    async def release(self, hubs: Collection[str], *, crashed: bool) -> None:
        """Makes the durable runs of these hubs ready for others."""
        held = runs.c.state == RUNNING, runs.c.owner.in_(list(hubs)), runs.c.definition.is_not(None)
        await self.rows(
            runs.update().where(self._ours, *held).values(owner=None, crashes=runs.c.crashes + int(crashed))
        )

    async def issue_tickets(self, ready: Sequence[Row], queue: str) -> list[Row]:
        """Notes a new ticket for each run that is as it was read, and returns those runs."""

        def issue(connection: sa.Connection) -> list[Row]:
            issued: list[Row] = []
            for row in ready:
                same = runs.update().where(runs.c.id == row.id, runs.c.tickets == row.tickets, is_ready())
                issued += connection.execute(same.values(queue=queue, tickets=row.tickets + 1).returning(*BRIEF))
            return issued

        return await self.change(issue)

    async def hand_back(self, run: str) -> None:
        """Notes that a ready run's ticket is spent."""
        await self.rows(runs.update().where(runs.c.id == run, is_ready()).values(queue=None))

    async def mark(self, claim: Claim, key: str) -> bool:
        """Returns False if the claim has lapsed: then the write must not be sent."""
        return await self.change(lambda connection: connection.exec_driver_sql(self._mark, (key, *claim)).rowcount == 1)

    async def unmark(self, claim: Claim, key: str) -> None:
        held = sa.select(runs.c.id).where(holds(claim)).with_for_update(read=True)
        await self.rows(marks.delete().where(marks.c.run.in_(held), marks.c.key == key))

    async def marks(self, run: str) -> set[str]:
        return {row.key for row in await self.rows(sa.select(marks.c.key).where(marks.c.run == run))}

    async def ask(self, root: str, run: str, id: str, question: Question) -> None:
        row = {"root": root, "run": run, "id": id, "asked": time.time(), "question": question.to_json()}
        row["approved_by"] = question.approved_by
        await self.change(
            lambda connection: connection.execute(insert(connection, questions).values(row).on_conflict_do_nothing())
        )

    async def withdraw(self, run: str, id: str) -> None:
        await self.rows(withdrawal(run, questions.c.id == id))

    async def answers(self, of: Collection[str]) -> list[Row]:
        """Returns the answered questions and waits of these runs or items."""
        return await self._among(sa.select(questions).where(questions.c.answer.is_not(None)), questions.c.run, of)

    async def answered(self, root: str) -> Sequence[Row]:
        """Returns the questions of a run and its items that people have answered, in order."""
        query = sa.select(questions).where(questions.c.root == root, questions.c.answer.is_not(None))
        return await self.rows(query.order_by(questions.c.asked))

    async def open_questions(self, roots: Collection[str], most: int | None = None, **having: object) -> list[Row]:
        """Returns what these runs and their items are asking people, in order. `having` gives columns' values."""
        going = sa.exists().where(runs.c.id == questions.c.run, runs.c.ended.is_(None))
        query = sa.select(questions).filter_by(**having).where(questions.c.answer.is_(None), going)
        return await self._among(query.order_by(questions.c.asked).limit(most), questions.c.root, roots)

    async def ended_before(self, when: float, limit: int) -> Sequence[Row]:
        query = sa.select(*BRIEF).where(self._ours, runs.c.ended < when, runs.c.parent.is_(None))
        return await self.rows(query.limit(limit))

    async def members(self, roots: Collection[str]) -> list[Row]:
        """Returns these runs with their items."""
        return await self._among(sa.select(*BRIEF), runs.c.root, roots)

    async def delete(self, roots: Collection[str]) -> None:
        await self.change_many(_rows, runs.delete().where(runs.c.root.in_(roots)))


def _rows(connection: sa.Connection, statement: sa.Executable) -> Sequence[Row]:
    result = connection.execute(statement)
    return result.all() if result.returns_rows else ()
