"""One project's runs in the store. Each change of hands is one conditional statement, so only one hub can win it."""

import contextlib
import time
from collections.abc import AsyncIterator, Collection, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.ext.asyncio import AsyncConnection

from requisite_hub._runtime import portal
from requisite_hub._runtime.codec import Json
from requisite_hub.runs.questions import HELD, Question
from requisite_hub.runs.tables import MIGRATIONS, hubs, marks, questions, runs
from requisite_hub.store.database import BUSY_SECONDS, Database, translated

RUNNING = "running"
"""With no owner, it is there for a hub to take."""
PARKED = "parked"
"""It waits for an answer, and no hub spends anything on it."""
STRANDED = "stranded"
"""It waits for its definition to come back."""
ENDED = ("done", "failed", "cancelled")

Row = sa.Row[Any]
_MARK = "INSERT INTO run_marks (run, key) SELECT id, ? FROM runs WHERE id = ? AND segment = ? AND state = ?"
_BRIEF = [column for column in runs.c if column.name not in ("start", "ending")]


class Claim(NamedTuple):
    """One hub's hold on a run. It lapses when the run ends or another segment begins."""

    run: str
    segment: int


def _holds(claim: Claim) -> sa.ColumnElement[bool]:
    return sa.and_(runs.c.id == claim.run, runs.c.segment == claim.segment, runs.c.state == RUNNING)


def _withdrawal(run: str, which: sa.ColumnElement[bool]) -> sa.Delete:
    return questions.delete().where(questions.c.run == run, questions.c.answer.is_(None), which)


class Records:
    def __init__(self, database: Database, project: str) -> None:
        self.database, self.project = database, project
        self._ours = runs.c.project == project
        self._insert = sqlite.insert if database.is_sqlite else postgresql.insert
        self._mark = _MARK if database.is_sqlite else f"{_MARK.replace('?', '%s')} FOR SHARE"

    @contextlib.asynccontextmanager
    async def _begin(self) -> AsyncIterator[AsyncConnection]:
        engine = await self.database.open("runs", MIGRATIONS)
        with translated(self.database.url):
            async with engine.begin() as connection:
                yield connection

    async def _rows(self, statement: sa.Executable, values: Json | None = None) -> Sequence[Row]:
        async with self._begin() as connection:
            result = await connection.execute(statement, values)
            return result.all() if result.returns_rows else ()

    async def add(self, rows: list[Json]) -> None:
        async with self._begin() as connection:
            statement = self._insert(runs).on_conflict_do_nothing()
            await connection.execute(statement, [{**row, "project": self.project} for row in rows])

    async def get(self, run: str, *, brief: bool = False) -> Row | None:
        found = await self._rows(sa.select(*(_BRIEF if brief else runs.c)).where(self._ours, runs.c.id == run))
        return found[0] if found else None

    async def latest(self, limit: int, caller: str | None, status: str | None) -> Sequence[Row]:
        query = sa.select(*_BRIEF).where(self._ours).order_by(runs.c.started.desc()).limit(limit)
        if caller is not None:
            query = query.where(runs.c.caller == caller)
        if status in ENDED:
            query = query.where(runs.c.state == status)
        elif status:
            asks = sa.exists().where(questions.c.run == runs.c.id, questions.c.answer.is_(None))
            query = query.where(runs.c.ended.is_(None), asks if status == "waiting" else ~asks)
        return await self._rows(query)

    async def running(self) -> Sequence[Row]:
        return await self._rows(sa.select(*_BRIEF).where(self._ours, runs.c.state == RUNNING))

    async def stranded(self) -> Sequence[Row]:
        return await self._rows(sa.select(*_BRIEF).where(self._ours, runs.c.state == STRANDED))

    async def claim(self, row: Row, owner: str) -> Claim | None:
        """Begin the next segment, unless the run has moved on since `row` was read."""
        same = [runs.c[key] == getattr(row, key) for key in ("id", "segment", "state", "definition", "owner")]
        crashes = row.crashes + 1 if row.owner else 0
        change = {"state": RUNNING, "owner": owner, "segment": row.segment + 1, "crashes": crashes}
        async with self._begin() as connection:
            if not (await connection.execute(runs.update().where(*same).values(change))).rowcount:
                return None
            # The other questions stay open, since the replay is about to ask them again.
            await connection.execute(_withdrawal(row.id, questions.c.id.startswith(HELD)))
        return Claim(row.id, row.segment + 1)

    async def update(self, claim: Claim, **values: object) -> bool:
        statement = runs.update().where(_holds(claim)).values({"updated": time.time(), **values})
        return bool(await self._rows(statement.returning(runs.c.id)))

    async def park(self, claim: Claim, awaited: Collection[str], state: str = PARKED, **values: object) -> bool:
        """Let go of a run that waits. False if an answer has just come, so that it is there to be taken again."""
        change = {"state": state, "owner": None, "updated": time.time(), **values}
        answered = questions.c.run == claim.run, questions.c.id.in_(list(awaited)), questions.c.answer.is_not(None)
        async with self._begin() as connection:
            # This locks the run's row, as `answer` does, so neither can miss the other.
            held = (await connection.execute(runs.update().where(_holds(claim)).values(change))).rowcount
            if held and await connection.scalar(sa.select(sa.exists().where(*answered))):
                await connection.execute(runs.update().where(runs.c.id == claim.run).values(state=RUNNING))
                return False
            if held:
                await connection.execute(_withdrawal(claim.run, questions.c.id.not_in(list(awaited))))
        return True

    async def cancel(self, run: str) -> bool:
        now = time.time()
        statement = runs.update().where(self._ours, runs.c.id == run, runs.c.ended.is_(None))
        change = {"state": "cancelled", "owner": None, "ended": now, "updated": now}
        return bool(await self._rows(statement.values(change).returning(runs.c.id)))

    async def mark(self, claim: Claim, key: str) -> bool:
        """False if the claim has lapsed: then the write must not be sent."""
        engine = self._for_marks

        def mark() -> bool:
            with translated(self.database.url), engine.connect() as connection:
                return connection.exec_driver_sql(self._mark, (key, *claim, RUNNING)).rowcount == 1

        return await portal.in_thread(mark)

    @cached_property
    def _for_marks(self) -> sa.Engine:
        """Every write waits for its mark. This makes one trip to a thread, where the async engine makes seven."""
        url = self.database.url.replace("postgresql://", "postgresql+psycopg://", 1)
        waits = {"timeout": BUSY_SECONDS} if self.database.is_sqlite else {}
        return sa.create_engine(url, connect_args=waits, isolation_level="AUTOCOMMIT", pool_reset_on_return=None)

    async def disconnect(self) -> None:
        if engine := vars(self).pop("_for_marks", None):
            engine.dispose()
        await self.database.close()

    async def unmark(self, claim: Claim, key: str) -> None:
        held = sa.select(runs.c.id).where(_holds(claim)).with_for_update(read=True)
        await self._rows(marks.delete().where(marks.c.run.in_(held), marks.c.key == key))

    async def marks(self, run: str) -> set[str]:
        return {row.key for row in await self._rows(sa.select(marks.c.key).where(marks.c.run == run))}

    async def ask(self, run: str, id: str, question: Question) -> None:
        row = {"run": run, "id": id, "asked": time.time(), "question": vars(question)}
        await self._rows(self._insert(questions).values(row).on_conflict_do_nothing())

    async def withdraw(self, run: str, id: str) -> None:
        await self._rows(_withdrawal(run, questions.c.id == id))

    async def questions(self, of: Collection[str], *, answered: bool) -> list[Row]:
        state = questions.c.answer.is_not(None) if answered else questions.c.answer.is_(None)
        query, ids = sa.select(questions).where(state).order_by(questions.c.asked), list(of)
        chunks = (ids[start : start + 5000] for start in range(0, len(ids), 5000))  # Statements take 32,766 values.
        return [row for chunk in chunks for row in await self._rows(query.where(questions.c.run.in_(chunk)))]

    async def answer(self, run: str, id: str, answer: Json, **values: object) -> bool:
        """Keep the first answer, and wake the run. False if it has ended, or the question is not open."""
        asleep = runs.c.state.in_((PARKED, STRANDED))
        change = {"state": sa.case((asleep, RUNNING), else_=runs.c.state), "updated": time.time(), **values}
        still_open = questions.c.run == run, questions.c.id == id, questions.c.answer.is_(None)
        async with self._begin() as connection:
            woken = runs.update().where(runs.c.id == run, runs.c.ended.is_(None)).values(change)
            for statement in (woken, questions.update().where(*still_open).values(answer=answer)):
                if not (await connection.execute(statement)).rowcount:
                    await connection.rollback()
                    return False
        return True

    async def ended_before(self, when: float, limit: int) -> Sequence[Row]:
        return await self._rows(sa.select(*_BRIEF).where(self._ours, runs.c.ended < when).limit(limit))

    async def delete(self, ids: Collection[str]) -> None:
        await self._rows(runs.delete().where(runs.c.id.in_(ids)))

    async def beat(self, hub: str, *, serving: bool) -> None:
        now = {"beat": time.time(), "serving": serving}
        statement = self._insert(hubs).values(id=hub, project=self.project, **now)
        await self._rows(statement.on_conflict_do_update(index_elements=["id"], set_=now))

    async def hubs(self) -> Sequence[Row]:
        return await self._rows(sa.select(hubs).where(hubs.c.project == self.project))

    async def release(self, hub: str) -> None:
        """Leave whatever durable runs the hub still has for others to take."""
        held = runs.c.state == RUNNING, runs.c.owner == hub, runs.c.definition.is_not(None)
        await self._rows(runs.update().where(self._ours, *held).values(owner=None))

    async def forget_hub(self, hub: str) -> None:
        await self._rows(hubs.delete().where(hubs.c.id == hub))
