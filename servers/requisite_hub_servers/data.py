"""Queries on the CSV and JSON files under one folder."""

import functools
import re
import unicodedata
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from requisite_hub import BuiltinSetup, Confinement, Permission, Tool, ToolError
from requisite_hub_servers.support.columns import Kind
from requisite_hub_servers.support.documents import from_json, outline, select, within
from requisite_hub_servers.support.sql import Database
from requisite_hub_servers.support.tables import Reading, Table, from_csv, from_records
from requisite_hub_servers.support.text import decode, plain_breaks, read_bytes
from requisite_hub_servers.support.tools import LONGEST_TEXT, offer

LARGEST = 100 * 2**20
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
class Rows:
    columns: list[str]
    rows: list[list[Any]]
    truncated: bool
    notes: list[str]


@dataclass
class Selected:
    result: Any
    truncated: bool
    notes: list[str]


class _File:
    """A file as it was read, with each form of it made when a query first needs it."""

    def __init__(self, file: Path, shown: str, reading: Reading, rows: str | None) -> None:
        text = plain_breaks(decode(read_bytes(file, shown, LARGEST), shown, reading.encoding))
        if opening := re.match(r"\s*```.*", text):  # Copied from a chat or a README.
            text = text[opening.end() :].rstrip().removesuffix("```")
        text, suffix = _composed(text), file.suffix.lower()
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
            self._parsed = select(rows, self._parsed)
        self.notes: list[str] = [] if self.is_json else self._parsed.notes

    @functools.cached_property
    def table(self) -> Table:
        table: Table = from_records(self._parsed, self._reading) if self.is_json else self._parsed
        return table

    @functools.cached_property
    def database(self) -> Database:
        return Database(self.table)

    @functools.cached_property
    def document(self) -> Any:
        if self.is_json:
            return self._parsed
        if problem := next((column.problem for column in self.table.columns if column.problem), None):
            raise ToolError(problem)
        names = [column.name for column in self.table.columns]
        return [dict(zip(names, row, strict=True)) for row in self.table.rows()]


def _composed(text: str) -> str:
    """macOS may store é as two characters, which would not equal the one in a query."""
    return unicodedata.normalize("NFC", text)


def build(setup: BuiltinSetup, *, root: str | None = None) -> list[Tool]:
    confinement = Confinement.for_server(setup, root)

    @functools.lru_cache(maxsize=2)
    def cached(file: Path, shown: str, reading: Reading, rows: str | None, _version: object) -> _File:
        return _File(file, shown, reading, rows)

    def load(path: str, reading: Reading | None, rows: str | None = None) -> _File:
        file = confinement.resolve(path)
        found = file.stat() if file.exists() else None
        version = found and (found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns)
        return cached(file, path, reading or Reading(), rows, version)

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
            query: Such as SELECT city, sum(amount) FROM data GROUP BY city. Dates are like '2024-01-31'.
                Whole numbers divide without a remainder: write 1.0 * a / b.
            rows: For JSON, a JMESPath expression that says where the list is.
        """
        file = load(path, reading, rows)
        return Rows(*file.database.query(_composed(query), limit, LONGEST_TEXT), file.notes)

    @offer(Permission.READ_ONLY)
    def query(path: str, expression: Expression, reading: Reading | None = None) -> Selected:
        """Select from a JSON or JSON Lines file with JMESPath. A CSV file is a list of objects.

        Args:
            expression: Such as people[?age > `30`].name
        """
        file = load(path, reading)
        return Selected(*within(select(_composed(expression), file.document), LONGEST_TEXT), file.notes)

    return [describe, sql, query]


def _examples(values: Any) -> list[Any]:
    return [value[:80] if isinstance(value, str) else value for value in dict.fromkeys(values) if value is not None][:3]
