"""Finds the values that a query takes out of JSON, such as `who ->> 'age'`, so that they are checked as columns are."""

import functools
import sqlite3
from collections.abc import Callable, Collection

from sqlglot import exp

from requisite_hub_servers.support.columns import Column
from requisite_hub_servers.support.fixed_point import Syntax, function_of


class NestedValues:
    """`columns` are the table's names in lower case, and `aliases` those that the query gives."""

    def __init__(
        self,
        connection: sqlite3.Connection,
        tree: Syntax,
        columns: Collection[str],
        aliases: Collection[str],
        written: Callable[[Syntax], str],
    ) -> None:
        self._connection = connection
        self._columns = columns
        self._aliases = aliases
        self._written = written
        self._lists = [each.copy() for each in tree.find_all(exp.Table) if function_of(each.this) == "json_each"]
        self._read = functools.cache(self._select)

    def column(self, node: Syntax) -> Column | None:
        """Give the distinct values of a part of a column, or of the `value` of json_each."""
        whole = node
        while isinstance(whole, exp.JSONExtract | exp.JSONExtractScalar) or function_of(whole) == "json_extract":
            whole = whole.expressions[0] if function_of(whole) else whole.this
        if not isinstance(whole, exp.Column) or len(list(node.find_all(exp.Column))) > 1:
            return None
        name, table = whole.name.lower(), whole.table.lower()
        lists = [each.this for each in self._lists if table in ("", each.alias.lower() or "json_each")]
        if name == "value" and len(lists) == 1 and (table or not (name in self._columns or name in self._aliases)):
            return self._read(self._from("item", node), f"data, {self._from('data', lists[0])} AS item")
        if whole is node or name not in self._columns or name in self._aliases:
            return None
        return self._read(self._from("data", node), "data")

    def _from(self, table: str, node: Syntax) -> str:
        """Write an expression with each of its columns taken from this table."""
        copy = node.copy()
        for column in list(copy.find_all(exp.Column)):
            column.set("table", exp.to_identifier(table))
        return self._written(copy)

    def _select(self, expression: str, source: str) -> Column | None:
        try:
            values = [value for [value] in self._connection.execute(f"SELECT DISTINCT {expression} FROM {source}")]
        except sqlite3.OperationalError:  # Not every cell is JSON, which the query may allow for.
            return None
        if set(map(type, values)) - {type(None)} in ({int}, {float}, {int, float}):
            return Column(expression, "number", values)
        return Column(expression, "text", values, why_text="For numbers, write CAST(x ->> 'key' AS REAL).")
