"""The tables of runs. Finished steps are not here: DBOS keeps those."""

import sqlalchemy as sa

_tables = sa.MetaData()


def _run_key() -> sa.Column[str]:
    return sa.Column("run", sa.Text, sa.ForeignKey("runs.id", ondelete="CASCADE"), primary_key=True)


runs = sa.Table(
    "runs",
    _tables,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("project", sa.Text, nullable=False),
    sa.Column("name", sa.Text, nullable=False),
    sa.Column("caller", sa.Text, nullable=False),
    sa.Column("state", sa.Text, nullable=False),
    sa.Column("owner", sa.Text),  # The hub that is running it.
    sa.Column("definition", sa.Text),  # A fingerprint. Plain runs have none.
    sa.Column("segment", sa.Integer, nullable=False, default=0),
    sa.Column("crashes", sa.Integer, nullable=False, default=0),
    sa.Column("started", sa.Double, nullable=False),
    sa.Column("updated", sa.Double, nullable=False),
    sa.Column("ended", sa.Double),
    sa.Column("cost_usd", sa.Double),
    sa.Column("start", sa.JSON, nullable=False),  # All that it takes to run it from the top.
    sa.Column("ending", sa.JSON),
    sa.Index("runs_by_state", "project", "state"),
    sa.Index("runs_by_start", "project", "started"),
    sa.Index("runs_by_caller", "project", "caller", "started"),
    sa.Index("runs_by_end", "project", "ended"),
)

# A write is marked before it is sent. A mark with no checkpoint is a write whose outcome is unknown.
marks = sa.Table("run_marks", _tables, _run_key(), sa.Column("key", sa.Text, primary_key=True), sqlite_with_rowid=False)

questions = sa.Table(
    "run_questions",
    _tables,
    _run_key(),
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("asked", sa.Double, nullable=False),
    sa.Column("question", sa.JSON, nullable=False),
    sa.Column("answer", sa.JSON(none_as_null=True)),
)

hubs = sa.Table(
    "run_hubs",
    _tables,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("project", sa.Text, nullable=False),
    sa.Column("beat", sa.Double, nullable=False),
    sa.Column("serving", sa.Boolean, nullable=False),
)

# The first migration reads the tables above. Before changing one, give that migration a frozen copy.
MIGRATIONS = (_tables.create_all,)
