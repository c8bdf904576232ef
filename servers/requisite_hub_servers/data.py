"""Queries on the CSV and JSON files under one folder."""

import functools
import os
import re
from dataclasses import dataclass
from pathlib import PurePath
from typing import Annotated, Any

from pydantic import Field

from requisite_hub import BuiltinSetup, Confinement, Permission, Tool, ToolError
from requisite_hub_servers.support.columns import Kind, Reading
from requisite_hub_servers.support.documents import from_json, outline, select, within
from requisite_hub_servers.support.sql import Rows, SqlTable
from requisite_hub_servers.support.tables import DataTable, from_csv, from_records
from requisite_hub_servers.support.text import composed, open_file, read_text, version_of
from requisite_hub_servers.support.tools import LONGEST_TEXT, offer

Expression = Annotated[str, Field(min_length=1, max_length=10_000)]
_BY_LINE = (".jsonl", ".ndjson")


@dataclass
class ColumnInfo:
    name: str
    type: Kind
    unit: str | None
    examples: list[Any]
    problem: str | None


@dataclass
class Description:
    rows: int | None
    columns: list[ColumnInfo] | None
    outline: Any
    notes: list[str]


@dataclass
class Selected:
    result: Any
    truncated: bool
    notes: list[str]


class _DataFile:
    """A file as it was read, with each form of it made when a query first needs it."""

    def __init__(self, text: str, shown: str, reading: Reading, rows: str | None) -> None:
        if opening := re.match(r"\s*```.*", text):  # Copied from a chat or a README.
            text = text[opening.end() :].rstrip().removesuffix("```")
        text = composed(text)
        suffix = PurePath(shown).suffix.lower()
        looks_like_json = suffix not in (".csv", ".tsv") and re.match(r"\s*[\[{]", text)
        self.is_json = bool(suffix in (".json", ".jsonc", *_BY_LINE) or looks_like_json)
        self._reading = reading
        try:
            if self.is_json:
                self._parsed = from_json(text, by_line=suffix in _BY_LINE)
            else:
                self._parsed = from_csv(text.replace("\u00a0", " "), reading)
        except ToolError as error:
            raise ToolError(f"'{shown}' cannot be read: {error}") from error
        if rows and not self.is_json:
            raise ToolError("`rows` is for JSON files. Leave it out.")
        if rows:
            self._parsed = select(rows, self._parsed, [])

    @property
    def notes(self) -> list[str]:
        return [] if self.is_json else [*self.table.notes, *(note for one in self.table.columns for note in one.notes)]

    @functools.cached_property
    def table(self) -> DataTable:
        table: DataTable = from_records(self._parsed, self._reading) if self.is_json else self._parsed
        return table

    @functools.cached_property
    def database(self) -> SqlTable:
        return SqlTable(self.table)

    @functools.cached_property
    def document(self) -> Any:
        if self.is_json and isinstance(self._parsed, list) and (skipped := set(self._reading.skip_lines)):
            return [record for number, record in enumerate(self._parsed, 1) if number not in skipped]
        if self.is_json:
            return self._parsed
        if problem := next((column.problem for column in self.table.columns if column.problem), None):
            raise ToolError(problem)
        names = [column.name for column in self.table.columns]
        return [dict(zip(names, row, strict=True)) for row in self.table.rows()]


def build(setup: BuiltinSetup, *, root: str | None = None) -> list[Tool]:
    confinement = Confinement.for_server(setup, root)

    @functools.lru_cache(maxsize=2)
    def cached(path: str, reading: Reading, rows: str | None, _version: object) -> _DataFile:
        return _DataFile(read_text(confinement, path, reading.encoding), path, reading, rows)

    def load(path: str, reading: Reading | None, rows: str | None = None) -> _DataFile:
        with open_file(confinement, path) as file:
            version = version_of(os.fstat(file.fileno()))
        return cached(path, reading or Reading(), rows, version)

    @offer(Permission.READ_ONLY)
    def describe(path: str, reading: Reading | None = None) -> Description:
        """The columns of a CSV file, with their types and examples, or the outline of a JSON file."""
        file = load(path, reading)
        if file.is_json:
            return Description(None, None, within(outline(file.document), LONGEST_TEXT)[0], [])
        columns = [
            ColumnInfo(column.name, column.kind, column.unit, _examples(column.values[:100]), column.problem)
            for column in file.table.columns
        ]
        return Description(len(file.table.columns[0].values), columns, None, file.notes)

    @offer(Permission.READ_ONLY)
    def sql(
        path: str,
        query: Expression,
        rows: Expression | None = None,
        limit: Annotated[int, Field(ge=1, le=10_000)] = 200,
        reading: Reading | None = None,
    ) -> Rows:
        """Run a SQLite SELECT on a CSV file, or on a list of objects in a JSON file. The table is called data.

        Args:
            query: Such as SELECT city, sum(amount) FROM data GROUP BY city. Dates are like '2024-01-31',
                12% is 0.12, and an empty cell is NULL. To divide whole numbers, write 1.0 * a / b.
            rows: For JSON, a JMESPath expression that says where the list is.
        """
        return load(path, reading, rows).database.query(composed(query), limit, LONGEST_TEXT)

    @offer(Permission.READ_ONLY)
    def query(path: str, expression: Expression, reading: Reading | None = None) -> Selected:
        """Select from a JSON or JSON Lines file with JMESPath. A CSV file is a list of objects.

        Args:
            expression: Such as people[?age > `30`].name
        """
        file = load(path, reading)
        notes = file.notes
        # A CSV file's totals were settled when it was read.
        totals = (reading.totals if reading else None) if file.is_json else "keep"
        return Selected(*within(select(composed(expression), file.document, notes, totals), LONGEST_TEXT), notes)

    return [describe, sql, query]


def _examples(values: Any) -> list[Any]:
    return [value[:80] if isinstance(value, str) else value for value in dict.fromkeys(values) if value is not None][:3]
