"""The tables of runs, and their migrations. Finished steps and the queue are not here: DBOS keeps those."""

import sqlalchemy as sa

from requisite_hub.store.database import Schema, statements

RUNNING = "running"
"""With no owner, it is ready for a hub to take."""
PENDING = "pending"
"""An item that waits for its turn among its `Map`'s `at_once`."""
PARKED = "parked"
"""It waits for an answer or for its items, and no hub spends anything on it."""
STRANDED = "stranded"
"""It waits for its definition to come back."""
ENDED = ("done", "failed", "cancelled")

_tables = sa.MetaData()

runs = sa.Table(
    "runs",
    _tables,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("project", sa.Text),
    sa.Column("name", sa.Text),
    sa.Column("caller", sa.Text),
    sa.Column("state", sa.Text),
    sa.Column("owner", sa.Text),  # The hub that is running it.
    sa.Column("definition", sa.Text),  # A fingerprint. Plain runs have none.
    sa.Column("segment", sa.Integer, default=0),
    sa.Column("crashes", sa.Integer, default=0),
    sa.Column("started", sa.Double),
    sa.Column("updated", sa.Double),
    sa.Column("ended", sa.Double),
    sa.Column("cost_usd", sa.Double),  # Without that of its items, as is `tokens`.
    sa.Column("tokens", sa.BigInteger, default=0),
    sa.Column("start", sa.JSON),  # All that it takes to run it from the top.
    sa.Column("ending", sa.JSON),  # Its result, or as much of it as there is.
    sa.Column("retried", sa.JSON(none_as_null=True)),  # For each step to take again, the last segment that is void.
    sa.Column("scheduled", sa.Boolean, default=False),
    sa.Column("folder", sa.Text),  # The working folder that it began in.
    sa.Column("stdio", sa.Boolean, default=False),
    sa.Column("queue", sa.Text),  # Where its ticket waits, while it is ready.
    sa.Column("tickets", sa.Integer, default=0),
    # An item of a `Map` is a run too. It has the name and definition of its root, which is the run that people see.
    sa.Column("root", sa.Text),
    sa.Column("parent", sa.Text),
    sa.Column("batch", sa.Text),
    sa.Column("position", sa.Integer),
    sa.Column("at_once", sa.Integer),
    sa.Column("keep_going", sa.Boolean),
)
BRIEF = [column for column in runs.c if column.name not in ("start", "ending")]

# A write is marked before it is sent. A mark with no checkpoint is a write whose outcome is unknown.
marks = sa.Table(
    "run_marks", _tables, sa.Column("run", sa.Text, primary_key=True), sa.Column("key", sa.Text, primary_key=True)
)

questions = sa.Table(
    "run_questions",
    _tables,
    sa.Column("run", sa.Text, primary_key=True),
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("root", sa.Text),  # A wait for items has none, since no person is shown it.
    sa.Column("approved_by", sa.Text),
    sa.Column("asked", sa.Double),
    sa.Column("question", sa.JSON),
    sa.Column("answer", sa.JSON(none_as_null=True)),
)

# For each budget that items share, what each of them has spent of it, and the total.
spent = sa.Table(
    "run_spending",
    _tables,
    sa.Column("run", sa.Text, primary_key=True),  # The root.
    sa.Column("budget", sa.Text, primary_key=True),
    sa.Column("spender", sa.Text, primary_key=True),
    sa.Column("usd", sa.Double),
)

hubs = sa.Table(
    "run_hubs",
    _tables,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("project", sa.Text),
    sa.Column("beat", sa.Double),
    sa.Column("serving", sa.Boolean),
    sa.Column("queue", sa.Text),
)

schedules = sa.Table(
    "run_schedules",
    _tables,
    sa.Column("project", sa.Text, primary_key=True),
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("times", sa.Text),  # Its cron and time zone.
    sa.Column("due", sa.Double),
    sa.Column("last_run", sa.Text),
)

_OF_A_RUN = "run TEXT NOT NULL REFERENCES runs (id) ON DELETE CASCADE"
_TABLES_1 = statements(
    """CREATE TABLE runs (
        id TEXT PRIMARY KEY, project TEXT NOT NULL, name TEXT NOT NULL, caller TEXT NOT NULL, state TEXT NOT NULL,
        owner TEXT, definition TEXT, segment INTEGER NOT NULL, crashes INTEGER NOT NULL,
        started DOUBLE PRECISION NOT NULL, updated DOUBLE PRECISION NOT NULL, ended DOUBLE PRECISION,
        cost_usd DOUBLE PRECISION, start JSON NOT NULL, ending JSON)""",
    "CREATE INDEX runs_by_state ON runs (project, state)",
    "CREATE INDEX runs_by_start ON runs (project, started)",
    "CREATE INDEX runs_by_caller ON runs (project, caller, started)",
    "CREATE INDEX runs_by_end ON runs (project, ended)",
    f"""CREATE TABLE run_questions (
        {_OF_A_RUN}, id TEXT NOT NULL, asked DOUBLE PRECISION NOT NULL, question JSON NOT NULL, answer JSON,
        PRIMARY KEY (run, id))""",
    """CREATE TABLE run_hubs (
        id TEXT PRIMARY KEY, project TEXT NOT NULL, beat DOUBLE PRECISION NOT NULL, serving BOOLEAN NOT NULL)""",
)


def _format_1(connection: sa.Connection) -> None:
    _TABLES_1(connection)
    one_tree = "WITHOUT ROWID" if connection.dialect.name == "sqlite" else ""  # Every write waits for its mark.
    columns = f"{_OF_A_RUN}, key TEXT NOT NULL, PRIMARY KEY (run, key)"
    connection.exec_driver_sql(f"CREATE TABLE run_marks ({columns}) {one_tree}")


complete_format_1_rows = statements(
    "UPDATE runs SET root = id WHERE root IS NULL",
    "UPDATE run_questions SET root = run WHERE root IS NULL AND substr(id, 1, 6) <> 'items-'",
)
"""Gives rows their root. In a rolling upgrade, a hub of format 1 goes on adding rows after the migration."""
_NEW_IN_RUNS = (
    "tokens BIGINT",
    "retried JSON",
    "scheduled BOOLEAN NOT NULL DEFAULT FALSE",
    "folder TEXT",
    "stdio BOOLEAN NOT NULL DEFAULT FALSE",
    "queue TEXT",
    "tickets INTEGER NOT NULL DEFAULT 0",
    "root TEXT",
    "parent TEXT",
    "batch TEXT",
    '"position" INTEGER',
    "at_once INTEGER",
    "keep_going BOOLEAN",
)
_FORMAT_2 = statements(
    *(f"ALTER TABLE runs ADD COLUMN {column}" for column in _NEW_IN_RUNS),
    "CREATE INDEX runs_by_root ON runs (root, state)",
    'CREATE INDEX runs_by_batch ON runs (batch, state, "position")',
    "ALTER TABLE run_questions ADD COLUMN root TEXT",
    "ALTER TABLE run_questions ADD COLUMN approved_by TEXT",
    "CREATE INDEX run_questions_by_root ON run_questions (root)",
    "ALTER TABLE run_hubs ADD COLUMN queue TEXT",
    """CREATE TABLE run_schedules (
        project TEXT NOT NULL, name TEXT NOT NULL, times TEXT NOT NULL, due DOUBLE PRECISION NOT NULL, last_run TEXT,
        PRIMARY KEY (project, name))""",
)
_FORMAT_3 = statements(
    f"""CREATE TABLE run_spending (
        {_OF_A_RUN}, budget TEXT NOT NULL, spender TEXT NOT NULL, usd DOUBLE PRECISION NOT NULL,
        PRIMARY KEY (run, budget, spender))""",
    "CREATE INDEX run_questions_open ON run_questions (root, asked) WHERE answer IS NULL",
    "CREATE INDEX run_items_spent ON runs (root, cost_usd, tokens, parent) WHERE parent IS NOT NULL",
)
SCHEMA = Schema("runs", [_format_1, _FORMAT_2, _FORMAT_3])
