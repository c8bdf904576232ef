"""Rewrites a query so that its arithmetic is exact, and so that it fails wherever SQLite would take text for a number.

The functions that it puts in are in `exact.py`.
"""

import logging
import re
import sqlite3
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any, ClassVar

from sqlglot import TokenType, exp
from sqlglot.dialects.sqlite import SQLite
from sqlglot.errors import SqlglotError

from requisite_hub import ToolError
from requisite_hub_servers.support import times
from requisite_hub_servers.support.columns import Column
from requisite_hub_servers.support.exact import Scale
from requisite_hub_servers.support.fixed_point import FixedPoint, Syntax, function_of, keep_literal, with_clauses
from requisite_hub_servers.support.nested import NestedValues
from requisite_hub_servers.support.tables import DataTable

ONLY_SELECT = "Only SELECT is allowed. The table is called data."

_OPERATORS = {exp.Add: "add", exp.Sub: "sub", exp.Mul: "mul", exp.Div: "div", exp.Mod: "mod"}
_ARITHMETIC = (*_OPERATORS, exp.Neg, exp.Paren)
_BITWISE = (exp.BitwiseAnd, exp.BitwiseOr, exp.BitwiseLeftShift, exp.BitwiseRightShift)
_ORDERINGS = (exp.GT, exp.GTE, exp.LT, exp.LTE, exp.Between)
_EQUALITIES = (exp.EQ, exp.NEQ, exp.Is, exp.NullSafeEQ, exp.NullSafeNEQ)
_SUMS = ("sum", "avg", "total")
_OF_NUMBERS = """
    abs round sign ceil ceiling floor trunc sqrt pow power exp ln log log2 log10 mod degrees radians
    sin cos tan asin acos atan atan2 sinh cosh tanh asinh acosh atanh sum avg total
""".split()  # noqa: SIM905
_TO_NUMBERS = ("count", "length", "instr", "julianday", "unixepoch", "row_number", "rank", "dense_rank", "ntile")
_PASSING_ON = ("min", "max", "coalesce", "ifnull", "nullif", "lag", "lead", "first_value", "last_value")
_TEXT_TO_TEXT = ("lower", "upper", "trim", "ltrim", "rtrim", "replace")
_TIME_AT = {"date": 0, "time": 0, "datetime": 0, "julianday": 0, "unixepoch": 0, "strftime": 1}
_DATE_OR_START = re.compile(r"\d{4}(-\d\d(-\d\d([T ].*)?)?)?|").fullmatch

logging.getLogger("sqlglot").addHandler(logging.NullHandler())  # It remarks on statements that are refused here anyway.


class _Parser(SQLite.parser_class):  # type: ignore[valid-type,misc]
    """Keeps each function as it is written. The library would translate some into others."""

    FUNCTIONS: ClassVar[dict[str, Any]] = {}
    LAMBDAS: ClassVar[dict[Any, Any]] = {}  # An arrow is always JSON's.
    FUNCTION_PARSERS: ClassVar[dict[str, Any]] = {"CAST": SQLite.parser_class.FUNCTION_PARSERS["CAST"]}


def _call(name: str, *arguments: Syntax) -> Syntax:
    return exp.Anonymous(this=name, expressions=list(map(exp.convert, arguments)))


def _wrap(node: Syntax, name: str, *more: Syntax) -> None:
    call = node.replace(_call(name))
    call.set("expressions", [node, *map(exp.convert, more)])


def _is_numeric_cast(node: Syntax) -> bool:
    return isinstance(node, exp.Cast) and not node.to.is_type(*exp.DataType.TEXT_TYPES, "blob", "varbinary", "date")


class CheckedQuery:
    def __init__(self, text: str, table: DataTable, connection: sqlite3.Connection) -> None:
        self._table = table
        self._dialect = SQLite()
        try:
            tokens = [token for token in self._dialect.tokenize(text) if token.token_type != TokenType.SEMICOLON]
            [self._tree] = _Parser(dialect=self._dialect).parse(tokens, text)
        except (SqlglotError, RecursionError) as error:
            if not re.match(r"(?i)\s*(select|with|values)\b", text):
                raise ToolError(ONLY_SELECT) from error
            cause = str(error).partition("\n")[0][:200]
            raise ToolError(
                f"The query cannot be checked, so it was not run. Write it more plainly. {cause}"
            ) from error
        if not isinstance(self._tree, exp.Query | exp.Values):
            raise ToolError(ONLY_SELECT)
        self.as_written = text[: tokens[-1].end + 1]
        self._columns = {column.name.lower(): column for column in table.columns}
        sums = (call for call in self._tree.find_all(exp.Anonymous) if function_of(call) in ("sum", "total"))
        self._summed = {column.name.lower() for call in sums for column in call.find_all(exp.Column)}
        self._aliased: defaultdict[str, list[Syntax]] = defaultdict(list)
        for alias in self._tree.find_all(exp.Alias):
            self._aliased[alias.alias.lower()].append(alias.this.copy())
        for common in self._tree.find_all(exp.CTE):
            for name, selected in zip(common.alias_column_names, getattr(common.this, "selects", ()), strict=False):
                self._aliased[name.lower()].append(selected.unalias().copy())
        self._nested = NestedValues(connection, self._tree, self._columns, self._aliased, self._written)

    def rewritten(self, scale_of: Callable[[str], Scale | None]) -> str:
        """Give the query to run. Raises `ToolError` for one that would sort amounts as text."""
        try:
            nodes = list(self._tree.dfs())[::-1]  # The parts of each node come before it.
            for node in nodes:
                self._check_order(node)
                node.meta["may_lack_a_term"] = self._may_lack_a_term(node)
            for node in nodes:
                self._guard(node)
            rows = len(self._table.columns[0].values)
            fixed_point = FixedPoint(self._tree, rows, scale_of, self._written)
            for node in list(self._tree.dfs())[::-1]:
                if node.meta.get("may_lack_a_term"):
                    node.replace(_call("exact_terms", _OPERATORS[type(node)], node.left, node.right))
                elif not fixed_point.rewrite(node):
                    self._make_exact(node)
            for call in [call for call in self._tree.bfs() if function_of(call) in _TIME_AT]:
                _wrap(call, "coalesce", _call("exact_no_time", call.name, *call.copy().expressions))
            return self._written(self._tree)
        except RecursionError as error:
            raise ToolError("The query is nested too deeply. Simplify it.") from error

    def _written(self, node: Syntax) -> str:
        return str(self._dialect.generate(node, comments=False))

    def _origins(self, node: Syntax, seen: frozenset[str] = frozenset()) -> Iterator[Column | Syntax]:
        """Follow a value back, through aliases and subqueries, to the columns and expressions that it may come from."""
        if nested := self._nested.column(node):
            yield nested
        elif isinstance(node, exp.Paren | exp.Alias | exp.Window | exp.Filter | exp.Subquery):
            yield from self._origins(node.this, seen)
        elif isinstance(node, exp.Select | exp.Distinct) or function_of(node) in _PASSING_ON:
            for part in node.expressions if function_of(node) in _PASSING_ON[:4] else node.expressions[:1]:
                yield from self._origins(part, seen)
        elif isinstance(node, exp.Column):
            name = node.name.lower()
            aliased = [] if name in seen or len(seen) > 8 else self._aliased.get(name, [])
            if name in self._columns or not aliased:
                yield self._columns.get(name) or node
            for part in aliased:
                yield from self._origins(part, seen | {name})
        else:
            yield node

    def _is_number(self, node: Syntax) -> bool:
        return all(
            origin.kind in ("number", "boolean")
            if isinstance(origin, Column)
            else isinstance(origin, (*_OPERATORS, exp.Neg, exp.Boolean))
            or origin.is_number
            or _is_numeric_cast(origin)
            or function_of(origin) in (*_OF_NUMBERS, *_TO_NUMBERS, "exact_number")
            for origin in self._origins(node)
        )

    def _column_of(self, node: Syntax) -> Column | None:
        """Give the column of the table whose cells this passes on unchanged, if it has no other source."""
        origins = [origin for origin in self._origins(node) if not isinstance(origin, exp.Literal | exp.Null)]
        return origins[0] if origins and all(isinstance(origin, Column) for origin in origins) else None

    def _position(self, column: Column | None) -> int | None:
        return next((index for index, each in enumerate(self._table.columns) if each is column), None)

    def _need_number(self, node: Syntax, *, from_text: bool = False) -> None:
        """With `from_text`, the query asks for the conversion, so a cell that is plainly a number may have it."""
        if isinstance(node, exp.Distinct):
            node = node.expressions[0]
        if isinstance(node, exp.Subquery | exp.Select) and isinstance(node.parent, exp.In):
            selected = node.unnest()
            node = selected.selects[0].unalias() if isinstance(selected, exp.Select) else exp.Null()
        if isinstance(node, exp.Star | exp.Null | exp.Tuple) or node.is_star or self._is_number(node):
            return
        _wrap(node, "exact_number", None if from_text else self._position(self._column_of(node)))

    def _may_lack_a_term(self, node: Syntax) -> bool:
        """In sum(credit - debit), a row with one of them empty would drop out whole."""
        if not isinstance(node, exp.Add | exp.Sub) or not (node.left.find(exp.Column) and node.right.find(exp.Column)):
            return False
        above: Syntax = node.parent
        while isinstance(above, (*_ARITHMETIC, exp.Case, exp.If)) or function_of(above) in ("abs", "round"):
            above = above.parent
        if isinstance(above, exp.Alias):
            is_summed = above.alias.lower() in self._summed
        else:
            is_summed = function_of(above) in ("sum", "total")
        parts = node.walk(prune=lambda part: not isinstance(part, _ARITHMETIC))
        columns = (self._column_of(part) for part in parts if isinstance(part, exp.Column))
        return is_summed and any(column and None in column.values for column in columns)

    def _check_order(self, node: Syntax) -> None:
        ordered: list[Syntax] = []
        if isinstance(node, exp.Ordered):
            ordered = self._ordered_by(node)
        elif function_of(node) in ("min", "max"):
            ordered = node.expressions
        elif isinstance(node, _ORDERINGS) and not any(map(self._is_number, _compared(node))):
            ordered = _compared(node)
        if any(isinstance(part, exp.Collate) for part in ordered):
            return
        for part in ordered:
            while function_of(part) in _TEXT_TO_TEXT:
                part = part.expressions[0]
            for column in self._origins(part):
                if not (isinstance(column, Column) and self._column_of(part)):
                    continue
                if cell := column.misordered:
                    is_nested = self._position(column) is None
                    place = "nested in JSON" if is_nested else self._table.place(column.values.index(cell))
                    raise ToolError(
                        f"Column '{column.name}' is text, such as '{cell[:80]}' ({place}), and text sorts letter by "
                        f"letter: '10' comes before '9'. {column.why_text} If that is the order you want, write "
                        "COLLATE BINARY after the column."
                    )
                if not isinstance(node, _ORDERINGS) and column.kind in ("text", "date") and len(column.layouts) > 1:
                    times.check_order(column.distinct)

    def _ordered_by(self, node: Syntax) -> list[Syntax]:
        """ORDER BY 2 stands for the second result."""
        query = node.find_ancestor(exp.Query)
        if not (node.this.is_int and query):
            return [node.this]
        selected: list[Syntax] = []
        for part in query.selects:
            selected += self._starred(query) if part.is_star else [part]
        return selected[node.this.to_py() - 1 :][:1]

    def _starred(self, query: Syntax) -> list[Syntax]:
        source = query.find(exp.From)
        if source and isinstance(source.this, exp.Subquery) and not source.this.is_star:
            return list(source.this.selects)
        return [exp.column(column.name) for column in self._table.columns]

    def _guard(self, node: Syntax) -> None:
        function = function_of(node)
        if type(node) in (*_OPERATORS, *_BITWISE):
            self._need_number(node.left)
            self._need_number(node.right)
        elif isinstance(node, exp.Neg):
            self._need_number(node.this)
        elif function in _OF_NUMBERS:
            for argument in list(node.expressions):
                self._need_number(argument)
        elif _is_numeric_cast(node):
            self._need_number(node.this, from_text=True)
        elif function in _TIME_AT and len(node.expressions) > _TIME_AT[function]:
            time = node.expressions[_TIME_AT[function]]
            alone = time is node.expressions[-1]  # With a modifier such as 'unixepoch', a number is a time.
            if (column := self._column_of(time)) and column.kind != "date" and (alone or column.kind == "text"):
                _wrap(time, "exact_time", self._position(column))
        elif function in ("printf", "format") and node.expressions and node.expressions[0].is_string:
            kinds = re.findall(r"%[-+ #,!\d.]*l*([a-zA-Z])", node.expressions[0].name.replace("%%", ""))
            for kind, argument in zip(kinds, node.expressions[1:], strict=False):
                if kind in "diufeEgGxXo":
                    self._need_number(argument)
        elif isinstance(node, exp.Column) and _is_condition(node):
            self._need_number(node)  # As a condition, 'yes' would be 0.
        elif (compared := _compared(node)) and all(isinstance(side, exp.Tuple) for side in compared):
            for sides in zip(*(side.expressions for side in compared), strict=False):
                self._guard_comparison(list(sides))
        elif compared:
            self._guard_comparison(compared)
            self._check_whole_days(node, compared)
            self._compare_moments(node, compared)

    def _layouts(self, node: Syntax) -> set[str]:
        """Give the ways in which the dates that a value stands for are written. It is empty for any other value."""
        found: set[str] = set()
        for origin in self._origins(node):
            if isinstance(origin, Column):
                more = origin.layouts
            elif function_of(origin) == "date" or (isinstance(origin, exp.Cast) and origin.to.is_type("date")):
                more = {times.DAY}
            else:
                more = {times.TIME} if function_of(origin) == "datetime" else set()
            if not more and not isinstance(origin, exp.Literal):
                return set()
            found |= more
        return found

    def _compare_moments(self, node: Syntax, sides: list[Syntax]) -> None:
        """SQLite's comparison of text is far faster, and is right for dates that are written alike."""
        if function_of(node) in ("min", "max"):
            return  # `_check_order` has seen to it.
        sides = sides[:1] + [side for side in sides[1:] if not isinstance(side, exp.Null)]
        written = [times.layouts([side.name]) or {""} if side.is_string else self._layouts(side) for side in sides]
        first, *others = sides
        if not others or not all(written) or len(set.union(*written)) == 1 or all(side.is_string for side in sides):
            return
        if column := self._column_of(first):
            if all(side.is_string and len(side.name) <= len(times.DAY) for side in others):
                return  # `_check_whole_days` has seen to it.
            if not isinstance(node, (*_ORDERINGS, exp.NEQ)) and all(self._column_of(side) is column for side in others):
                return
        if isinstance(node, exp.Case) or (isinstance(node, exp.In) and node.expressions):
            for side in others:  # x IN (a, b) becomes 0 IN (compare(x, a), compare(x, b)).
                side.replace(_call("exact_compare", first.copy(), side.copy(), "eq"))
            first.replace(exp.convert(0))
            return
        if not isinstance(node, (*_ORDERINGS, exp.EQ, exp.NEQ)):
            raise ToolError(
                "These times are written in several ways, so equal ones might not match. Compare them with = or <>, "
                "or put datetime() round both sides."
            )
        kinds = (exp.GTE, exp.LTE) if isinstance(node, exp.Between) else (type(node),)
        tests = [
            kind(this=_call("exact_compare", first.copy(), side.copy(), kind.key), expression=exp.convert(0))
            for kind, side in zip(kinds, others, strict=True)
        ]
        node.replace(exp.paren(exp.and_(*tests, copy=False), copy=False))

    def _check_whole_days(self, node: Syntax, sides: list[Syntax]) -> None:
        """As text, 2024-01-31 10:00 is after 2024-01-31, so <= would leave out the last day."""
        column = self._column_of(sides[0])
        if not column or not column.layouts or isinstance(node, exp.GTE | exp.LT | exp.Anonymous):
            return
        for side in sides[2:] if isinstance(node, exp.Between) else sides[1:]:
            start = side.name if side.is_string and len(side.name) <= len(times.DAY) else ""
            longer = (value for value in column.distinct if value and value != start and value.startswith(start))
            if start and (cell := next(longer, None)):
                raise ToolError(
                    f"In column '{column.name}', '{cell}' would count as later than '{start}'. Compare "
                    f"substr(x, 1, {len(start)}) with it, or write < and the start of the next period."
                )

    def _guard_comparison(self, sides: list[Syntax]) -> None:
        # `x <> ''` is a common way to ask whether there is a value.
        sides = [side for side in sides if not (side.is_string and side.name == "")]
        if any(map(self._is_number, sides)) or _lacks_a_zero(sides):
            for side in sides:
                self._need_number(side)
        elif any(map(self._layouts, sides)):
            is_spaced = all("T" not in layout for side in sides for layout in self._layouts(side))
            # As in coalesce(day, 'never') = 'never'.
            own = {part.name for side in sides if not side.is_string for part in side.find_all(exp.Literal)}
            for side in sides:
                if side.is_string and not _DATE_OR_START(side.name) and side.name not in own:
                    raise ToolError(f"'{side.name[:80]}' is compared with a date. Write it like '2024-01-31'.")
                if side.is_string and is_spaced and side.name not in own:
                    side.set("this", side.name.replace("T", " "))

    def _make_exact(self, node: Syntax) -> None:
        function = function_of(node)
        if operator := _OPERATORS.get(type(node)):
            above = node.parent
            while isinstance(above, exp.Paren):
                above = above.parent
            cut = operator == "div" and isinstance(above, exp.Cast) and above.to.is_type(*exp.DataType.INTEGER_TYPES)
            node.replace(_call(f"exact_{operator}", node.left, node.right, *[True] * cut))
        elif function in ("round", "mod"):
            node.set("this", f"exact_{function}")
        elif function in _SUMS:
            self._sum_exactly(node, function)
        elif isinstance(node, exp.Literal) and node.is_number and not node.is_int:
            # SQLite's own reading of a decimal can be off in the last bit.
            text = node.name if "." in node.name else f"{float(node.name)!r}"
            keep_literal(node, node.replace(_call("exact_number", text)))

    def _sum_exactly(self, call: Syntax, function: str) -> None:
        name = "avg" if function == "avg" else "sum"
        whole = with_clauses(call)
        if isinstance(whole, exp.Window):
            # Python's sqlite3 crashes when a window function of its own meets an empty frame.
            value = call.expressions[0]
            parts = []
            for native, part in (("sum", "exact_whole"), ("sum", "exact_rest"), ("count", "exact_whole")):
                call.set("this", native)
                call.set("expressions", [_call(part, value.copy())])
                parts.append(whole.copy())
            whole = whole.replace(_call("exact_join", name, *parts))
        else:
            call.set("this", f"exact_{name}")
        if function == "total":
            _wrap(whole, "coalesce", 0.0)


def _lacks_a_zero(sides: list[Syntax]) -> bool:
    """As text, the month '03' is not '3'."""
    formats = (side.expressions[0] for side in sides if function_of(side) == "strftime" and side.expressions)
    is_padded = any(each.name in ("%m", "%d", "%H", "%M", "%S", "%W", "%j") for each in formats)
    return is_padded and any(side.is_string and len(side.name) == 1 for side in sides)


def _is_condition(node: Syntax) -> bool:
    above = node.parent
    if isinstance(above, exp.If) and node.arg_key == "this":
        return not (isinstance(above.parent, exp.Case) and above.parent.this)
    return isinstance(above, exp.Where | exp.Connector | exp.Not) or (function_of(above) == "iif" and node.index == 0)


def _compared(node: Syntax) -> list[Syntax]:
    """Give the values that a node compares with each other."""
    if isinstance(node, exp.Between):
        return [node.this, node.args["low"], node.args["high"]]
    if isinstance(node, (*_ORDERINGS, *_EQUALITIES)):
        return [node.this, node.expression]
    if isinstance(node, exp.In):
        return [node.this, *node.expressions, *filter(None, [node.args.get("query")])]
    if isinstance(node, exp.Case) and node.this:
        return [node.this, *(branch.this for branch in node.args["ifs"])]
    return list(node.expressions) if function_of(node) in ("min", "max", "nullif") and len(node.expressions) > 1 else []
