"""Has SQLite itself do the arithmetic that is provably exact in whole numbers, which is far faster than `exact.py`.

An amount with two decimal places is a whole number of hundredths. The largest value of each column bounds each step.
"""

from collections.abc import Callable
from decimal import Decimal
from typing import Any, NamedTuple

from sqlglot import exp

from requisite_hub_servers.support.exact import MOST_PLACES, MOST_UNITS, Scale

Syntax = Any
"""A part of a query, as sqlglot gives it."""

_SIGNS = {exp.Add: "+", exp.Sub: "-", exp.Mod: "%"}
_TRUTHS = (exp.GT, exp.GTE, exp.LT, exp.LTE, exp.EQ, exp.NEQ, exp.Is, exp.Between, exp.In, exp.Not, exp.Connector)
_CHOOSING = ("coalesce", "ifnull", "nullif", "min", "max", "abs")


class Units(NamedTuple):
    """SQL that gives a value as a whole number of units of its last decimal place."""

    sql: str
    scale: Scale

    def at(self, places: int) -> "Units":
        factor = 10 ** (places - self.scale.places)
        scale = Scale(places, self.scale.most * factor, self.scale.real)
        return Units(f"({self.sql} * {factor})", scale) if factor > 1 else self

    @property
    def is_safe(self) -> bool:
        return self.scale.most < MOST_UNITS and self.scale.places <= MOST_PLACES


def function_of(node: Syntax) -> str:
    return node.name.lower() if isinstance(node, exp.Anonymous) else ""


def with_clauses(call: Syntax) -> Syntax:
    """Give an aggregate's call together with its FILTER and OVER."""
    while isinstance(call.parent, exp.Filter | exp.Window) and call.arg_key == "this":
        call = call.parent
    return call


class FixedPoint:
    """Rewrites the parts of one query, innermost first. `scale_of` tells of a column of the table, by name."""

    def __init__(self, tree: Syntax, rows: int, scale_of: Callable[[str], Scale | None], written: Callable[..., str]):
        self._rows = max(rows, 1)
        self._scale_of = scale_of
        self._written = written
        self._commons = list(tree.find_all(exp.CTE))
        # An average reads its argument twice, and the order of a UNION must be written just as its results are.
        orders = (order for union in tree.find_all(exp.SetOperation) if (order := union.args.get("order")))
        self._applies = not (
            any(function_of(call).startswith("random") for call in tree.find_all(exp.Anonymous))
            or any(common.alias.lower() == "data" for common in self._commons)
            or any(order.find(exp.Binary, exp.Anonymous) for order in orders)
        )

    def rewrite(self, node: Syntax) -> bool:
        """Replace an operator or a call if that can be done here, and tell whether it was."""
        function = function_of(node)
        if not self._applies:
            return False
        if function in ("sum", "avg", "total"):
            return self._sum(node, function)
        if function == "round":
            return self._put(node, self._rounded(*node.expressions))
        if function == "exact_number":  # The check is needless on what is known to be a number.
            return self._put(node, self._units(node.expressions[0]))
        if type(node) not in (*_SIGNS, exp.Mul, exp.Div):
            return False
        if not ((left := self._units(node.left)) and (right := self._units(node.right))):
            return False
        if isinstance(node, exp.Div):
            return self._divide(node, left, right)
        return self._put(node, _product(left, right) if isinstance(node, exp.Mul) else _aligned(node, left, right))

    def _put(self, node: Syntax, units: Units | None) -> bool:
        if not units or not units.is_safe:
            return False
        # Both sides of this division are exact, so it gives the double that is nearest to the decimal.
        value = f"({units.sql} / {10**units.scale.places}.0)" if units.scale.real else f"({units.sql})"
        node.replace(exp.Var(this=value)).meta["units"] = units
        return True

    def _divide(self, node: Syntax, left: Units, right: Units) -> bool:
        if not (left.scale.real or right.scale.real):
            return False
        if right.sql.isdigit() and int(right.sql) and 10**6 % int(right.sql) == 0:
            inverse = _literal(f"{Decimal(10**right.scale.places) / int(right.sql):f}", real=True)
            if inverse and self._put(node, _product(left, inverse)):
                return True
        ratio = _put_ratio(node, left.sql, right.sql, 10**right.scale.places, 10**left.scale.places)
        if right.sql.isdigit() and 0 < int(right.sql) * 10**left.scale.places < 2**63:
            ratio.meta["quotient"] = left, right
        return True

    def _rounded(self, value: Syntax, places: Syntax = None) -> Units | None:
        units, wanted = self._units(value), self._units(places) if places else _literal("0")
        if not (units and wanted and wanted.sql.isdigit()) or wanted.scale.real:
            return None
        cut = max(units.scale.places - int(wanted.sql), 0)
        sql = f"CAST(round({units.sql} / {10**cut}.0) AS INTEGER)" if cut else units.sql
        return Units(sql, Scale(units.scale.places - cut, units.scale.most // 10**cut + 1, True))

    def _sum(self, call: Syntax, function: str) -> bool:
        value = call.expressions[0]
        distinct = "DISTINCT " * isinstance(value, exp.Distinct)
        # Quotients by one number add up to the quotient of a sum, which is rounded only once.
        units, divisor = value.unnest().meta.get("quotient", (None, None))
        units, rows = units or self._units(value.expressions[0] if distinct else value), self._most_rows(_query(call))
        if not (units and rows) or (most := units.scale.most * rows) >= 2**63:
            return False
        whole = with_clauses(call)

        def aggregate(name: str) -> str:
            call.set("this", name)
            call.set("expressions", [exp.Var(this=distinct + units.sql)])
            return self._written(whole)

        up, down = 1, 10**units.scale.places
        if divisor:
            up, down = 10**divisor.scale.places, down * int(divisor.sql)
        sql = f"coalesce({aggregate('sum')}, 0)" if function == "total" else aggregate("sum")
        if function == "avg":
            _put_ratio(whole, sql, aggregate("count"), up, down)
        elif divisor or not self._put(whole, Units(sql, units.scale._replace(most=most))):
            if divisor or units.scale.real:
                _put_ratio(whole, sql, "1", up, down)
            else:
                whole.replace(exp.Var(this=sql))
        return True

    def _most_rows(self, query: Syntax) -> int | None:
        """Bound the number of rows that a SELECT reads."""
        if sources := _sources(query):
            return int(self._rows ** len(sources))
        return self._most_rows(inner) if (inner := self._inner(query)) else None

    def _inner(self, query: Syntax) -> Syntax:
        """Give the plain SELECT, in brackets or in WITH, that is all that a SELECT reads."""
        if not isinstance(query, exp.Select) or query.args.get("joins") or not (first := query.args.get("from_")):
            return None
        source = first.this
        if isinstance(source, exp.Table):
            named = [common for common in self._commons if common.alias.lower() == source.name.lower()]
            source = named[0] if len(named) == 1 and not named[0].alias_column_names else None
        return (
            source.this if isinstance(source, exp.Subquery | exp.CTE) and isinstance(source.this, exp.Select) else None
        )

    def _scale_in(self, query: Syntax, name: str, table: str = "") -> Scale | None:
        """Tell of the column that has a name in what a SELECT reads."""
        if sources := _sources(query):
            return self._scale_of(name) if table in ("", *sources) else None
        if not (inner := self._inner(query)) or table not in ("", query.args["from_"].this.alias_or_name.lower()):
            return None
        if any(selected.is_star for selected in inner.selects):
            return self._scale_in(inner, name) if len(inner.selects) == 1 else None
        # SQLite ignores the case of ASCII letters alone.
        named = [
            selected
            for selected in inner.selects
            if isinstance(selected, exp.Alias | exp.Column)
            and selected.alias_or_name.encode().lower() == name.encode().lower()
        ]
        if len(named) != 1:
            return None
        if "scale" not in named[0].meta:
            units = self._units(named[0].unalias())
            named[0].meta["scale"] = units and units.scale
        scale: Scale | None = named[0].meta["scale"]
        return scale

    def _units(self, node: Syntax) -> Units | None:
        """Give a value in units, if it is sure to be NULL or a number that they hold."""
        units: Units | None = node.meta.get("units")
        if units:
            return units
        if isinstance(node, exp.Paren):
            return self._units(node.this)
        if isinstance(node, exp.Neg):
            units = self._units(node.this)
            return Units(f"(- {units.sql})", units.scale) if units else None
        if isinstance(node, exp.Literal):
            return None if node.is_string else _literal(node.name, real=not node.is_int)
        if not (scale := self._scale(node)):
            return None
        sql = f"({self._written(node)})"
        units = Units(f"CAST(round({sql} * {10**scale.places}) AS INTEGER)" if scale.real else sql, scale)
        return units if units.is_safe else None

    def _scale(self, node: Syntax) -> Scale | None:
        if isinstance(node, exp.Column):
            return self._scale_in(_query(node), node.name, node.table.lower())
        if isinstance(node, (exp.Null, *_TRUTHS)):
            return Scale(0, 1, False)
        if isinstance(node, exp.Case):
            choices = [branch.args["true"] for branch in node.args["ifs"]] + [node.args.get("default") or exp.Null()]
        elif function_of(node) in _CHOOSING or (function_of(node) == "iif" and len(node.expressions) == 3):
            choices = node.expressions[function_of(node) == "iif" :]
        else:
            return None
        known = list(filter(None, map(self._units, choices)))
        if len(known) < len(choices):
            return None
        places = max(units.scale.places for units in known)
        most = max(units.at(places).scale.most for units in known)
        return Scale(places, most, any(units.scale.real for units in known))


def keep_literal(literal: Syntax, replacement: Syntax) -> None:
    """Let what takes the place of a decimal in the query still count as that decimal."""
    replacement.meta["units"] = _literal(literal.name, real=True)


def _literal(text: str, *, real: bool = False) -> Units | None:
    number = Decimal(text)
    if len(text) > 20 or abs(number.adjusted()) > 20:
        return None
    places = len(f"{number.normalize():f}".partition(".")[2])
    whole = int(number.scaleb(places))
    units = Units(str(whole), Scale(places, whole, real))
    return units if units.is_safe else None


def _product(left: Units, right: Units) -> Units:
    a, b = left.scale, right.scale
    return Units(f"({left.sql} * {right.sql})", Scale(a.places + b.places, a.most * b.most, a.real or b.real))


def _aligned(node: Syntax, left: Units, right: Units) -> Units:
    places = max(left.scale.places, right.scale.places)
    left, right = left.at(places), right.at(places)
    scale = Scale(places, left.scale.most + right.scale.most, left.scale.real or right.scale.real)
    return Units(f"({left.sql} {_SIGNS[type(node)]} {right.sql})", scale)


def _put_ratio(node: Syntax, dividend: str, divisor: str, up: int, down: int) -> Syntax:
    return node.replace(exp.Var(this=f"exact_ratio({dividend}, {divisor}, {up}, {down})"))


def _query(node: Syntax) -> Syntax:
    return node.find_ancestor(exp.Query)


def _sources(query: Syntax) -> list[str]:
    """Name what a SELECT reads, if that is only the table. Else a name might mean another column."""
    if not isinstance(query, exp.Select) or not (first := query.args.get("from_")):
        return []
    tables = [part.this for part in (first, *(query.args.get("joins") or ()))]
    if all(isinstance(table, exp.Table) and table.name.lower() == "data" for table in tables):
        return [table.alias_or_name.lower() for table in tables]
    return []
