"""JMESPath that adds exactly, and that refuses to treat text as a number where the library would quietly do so."""

from collections.abc import Container
from decimal import Decimal
from typing import Any

from jmespath import Options, functions, visitor

from requisite_hub import ToolError
from requisite_hub_servers.support import times, totals
from requisite_hub_servers.support.cells import fits_a_double
from requisite_hub_servers.support.columns import misordered
from requisite_hub_servers.support.exact import CONTEXT, NUMBER_TEXT, exact_sum

_BY_KEY = ("sort_by", "min_by", "max_by")
Identity = int | tuple[int, str]
"""The id of an object, or that and one of its keys."""


def _check_order(values: list[Any]) -> None:
    if not all(isinstance(value, str) for value in values):
        return
    if text := misordered(values):
        raise ToolError(
            f"'{text[:80]}' is text, and text sorts letter by letter: '10' comes before '9'. Use to_number() on it."
        )
    if len(times.layouts(values)) > 1:
        times.check_order(values)


def _literal(value: Any) -> dict[str, Any]:
    return {"type": "literal", "value": value, "children": []}


class _Functions(functions.Functions):
    def call_function(self, function_name: str, resolved_args: Any) -> Any:
        result = super().call_function(function_name, resolved_args)  # It checks the arguments.
        first = resolved_args[0] if resolved_args else None
        if function_name in ("sum", "avg") and first and isinstance(result, float):
            return float(CONTEXT.divide(exact_sum(first), len(first) if function_name == "avg" else 1))
        if function_name in ("sort", "min", "max"):
            _check_order(resolved_args[0])
        if function_name in _BY_KEY:
            items, key = resolved_args
            _check_order([key.visit(key.expression, item) for item in items])
        if function_name == "to_number" and isinstance(first, str) and first.strip():
            plain = NUMBER_TEXT(first) is not None
            if not plain or not (isinstance(result, int) or fits_a_double(Decimal(first).normalize(CONTEXT))):
                raise ToolError(f"'{first[:80]}' is not plainly a number, or has more digits than a number keeps.")
        return result


class StrictInterpreter(visitor.TreeInterpreter):
    """What is in `dropped` gives no numbers."""

    def __init__(self, dropped: Container[Identity] = ()) -> None:
        super().__init__(Options(custom_functions=_Functions()))
        self._found: dict[str, bool] = {}
        self._dropped = dropped
        self._comparing = 0
        self._adds = False
        self._read: dict[str, dict[int, dict[str, Any]]] = {}
        """By key, the objects that a number was taken from."""
        self._spread: dict[int, dict[str, Any]] = {}
        """The objects whose values were all taken, by `values()` or `*`."""

    def totals_added(self) -> dict[Identity, dict[str, Any]]:
        """Give what may be totals, if they went into a sum or an average with others."""
        found: dict[Identity, dict[str, Any]] = {}
        for key, by_id in self._read.items() if self._adds else ():
            records = list(by_id.values())
            suspects = totals.among(records, key)
            if len(suspects) < len(records):
                found |= {id(records[index]): records[index] for index in sorted(suspects)}
        for whole in self._spread.values() if self._adds else ():
            for key in totals.among_keys(whole):
                found.pop(id(whole[key]), None)
                found[id(whole), key] = {key: whole[key]}
        return found

    def visit_value_projection(self, node: Any, value: Any) -> Any:
        return super().visit_value_projection(self._spreading(node, value), value)

    def _spreading(self, node: Any, value: Any) -> Any:
        """Give a node that takes all the values of an object, with that object in place of its first part."""
        whole = self.visit(node["children"][0], value)
        if isinstance(whole, dict):
            self._spread[id(whole)] = whole
            whole = {key: each for key, each in whole.items() if (id(whole), key) not in self._dropped}
        return {**node, "children": [_literal(whole), *node["children"][1:]]}

    def visit_function_expression(self, node: Any, value: Any) -> Any:
        if node["value"] == "values" and node["children"]:
            node = self._spreading(node, value)
        result = super().visit_function_expression(node, value)
        if node["value"] in ("sum", "avg"):
            self._adds = True
        return result

    def keys_not_found(self) -> list[str]:
        """A misspelt key gives null, and a sum of nothing is 0."""
        return [key for key, found in self._found.items() if not found]

    def check_sum(self) -> None:
        """Refuse a sum that is 0 only because its key is in no object."""
        if self._adds and not self._read and (keys := self.keys_not_found()):
            raise ToolError(f"Nothing that was looked at has the key '{keys[0]}'. `describe` shows what there is.")

    def visit_field(self, node: Any, value: Any) -> Any:
        key = node["value"]
        found = isinstance(value, dict) and key in value
        self._found[key] = found or self._found.get(key, False)
        if not found:
            return None
        if not self._comparing and type(value[key]) in (int, float):
            if id(value) in self._dropped:
                return None
            self._read.setdefault(key, {})[id(value)] = value
        return value[key]

    def visit_comparator(self, node: Any, value: Any) -> Any:
        self._comparing += 1
        sides = [self.visit(child, value) for child in node["children"]]
        self._comparing -= 1
        texts = [side for side in sides if isinstance(side, str)]
        ordering = node["value"] not in ("eq", "ne")
        if texts and any(type(side) in (int, float) for side in sides) and (ordering or NUMBER_TEXT(texts[0])):
            raise ToolError(
                f"It compares a number with the text '{texts[0][:80]}'. Write numbers as `5` and text as '5', "
                "and use to_number() on text."
            )
        if texts and texts[0] in ("true", "false") and any(type(side) is bool for side in sides):
            raise ToolError(f"It compares true or false with the text '{texts[0]}'. Write `{texts[0]}`, in backticks.")
        if len(texts) == 2 and all(map(times.MOMENT, texts)) and any(times.layouts([text]) for text in texts):
            sides = [times.compare(texts[0], texts[1], node["value"]), 0]
        elif ordering:
            _check_order(sides)
        known: Any = {**node, "children": list(map(_literal, sides))}
        return super().visit_comparator(known, value)
