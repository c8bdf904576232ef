"""JSON as people save it, and JMESPath over it."""

import json
import re
from collections import Counter
from decimal import MAX_EMAX, MIN_EMIN, Context, Decimal
from typing import Any, Literal

from requisite_hub import ToolError
from requisite_hub_servers.support.cells import fits_a_double

MOST_COPIES = 400
_STRING = r'"[^"\\\n]*+(?:\\.[^"\\\n]*+)*+"?'
_COMMENT = re.compile(rf"({_STRING})|//.*|/\*(?s:.*?)(?:\*/|\Z)")
_LAST_COMMA = re.compile(rf"({_STRING})|,(?=\s*+[\]}}])")
_WIDE = Context(1000, Emin=MIN_EMIN, Emax=MAX_EMAX)
_BETWEEN = re.compile(r"[\s,]*")


def from_json(text: str, *, by_line: bool) -> Any:
    """Comments and trailing commas are allowed. Several values, as in JSON Lines, make a list."""
    try:
        try:
            values = _values(text)
        except json.JSONDecodeError:
            # Blanks keep the lines and columns that an error names.
            for extra in (_COMMENT, _LAST_COMMA):
                text = extra.sub(lambda found: found[1] or re.sub(".", " ", found[0]), text)
            values = _values(text)
    except json.JSONDecodeError as error:
        raise ToolError(f"it is not JSON at line {error.lineno}, column {error.colno}: {error.msg}.") from error
    except (RecursionError, ValueError, ArithmeticError) as error:
        raise ToolError("it is nested too deeply, or holds a number of thousands of digits.") from error
    if not values:
        raise ToolError("it is empty.")
    return values[0] if len(values) == 1 and (isinstance(values[0], list) or not by_line) else values


def _values(text: str) -> list[Any]:
    decoder = json.JSONDecoder(
        object_pairs_hook=_object,
        parse_float=_float,
        parse_constant=lambda word: None if word == "NaN" else word,
        strict=False,
    )
    values, at = [], 0
    while (gap := _BETWEEN.match(text, at)) and gap.end() < len(text):
        value, at = decoder.raw_decode(text, gap.end())
        values.append(value)
    return values


def _float(text: str) -> float | str:
    """A number that a double would round stays as its text."""
    return (
        float(text)
        if (len(text) < 16 and "e" not in text.lower()) or fits_a_double(Decimal(text).normalize(_WIDE))
        else text
    )


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    made = dict(pairs)
    if len(made) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        if len({repr(pair) for pair in pairs}) > len(made):
            raise ToolError(f"an object has the key '{key}' twice, with different values. Remove one.")
    return made


def select(expression: str, document: Any, notes: list[str], totals: Literal["keep", "drop"] | None = "keep") -> Any:
    """`totals` says what to do with objects that would count twice in a sum. With None, they are asked about."""
    import jmespath
    from jmespath.exceptions import JMESPathError

    from requisite_hub_servers.support.selecting import StrictInterpreter

    try:
        parsed = jmespath.compile(expression)
        if _copies(parsed.parsed) > MOST_COPIES:
            raise ToolError("The expression multiplies the data too many times. Select fewer fields in each step.")
        interpreter = StrictInterpreter()
        selected = interpreter.visit(parsed.parsed, document)
        interpreter.check_sum()
        if totals != "keep" and (suspects := interpreter.totals_added()):
            shown = json.dumps(next(iter(suspects.values())), ensure_ascii=False)[:120]
            if totals is None:
                raise ToolError(
                    f"{shown} may be a total, which would count twice. Objects in doubt: {len(suspects)}. Set "
                    "reading.totals to drop to leave them all out, or to keep if they are data, or filter them out."
                )
            notes.append(f"Totals were left out: {len(suspects)}, such as {shown}.")
            selected = StrictInterpreter(suspects).visit(parsed.parsed, document)
        notes += [f"Nothing that was looked at has the key '{key}'." for key in interpreter.keys_not_found()]
        return selected
    except JMESPathError as error:
        raise ToolError(f"The JMESPath expression failed: {str(error)[:1000]}") from error
    except TypeError as error:
        raise ToolError("It compares a number with text. Write numbers as `5`, and use to_number() on text.") from error
    except RecursionError as error:
        raise ToolError("The expression or the data is nested too deeply.") from error


def _copies(node: Any) -> int:
    """At most how many times the result can hold the input. Each `| [@, @]` doubles it."""
    counts = [_copies(child) for child in node["children"] if isinstance(child, dict)]
    if node["type"] in ("multi_select_list", "multi_select_dict"):
        return max(sum(counts), 1)
    product = 1
    for count in counts:
        product *= count
    return product


def within(value: Any, room: int) -> tuple[Any, bool]:
    """As many items of a list as fit in `room` characters, and whether some were left out."""
    for count, item in enumerate(value if isinstance(value, list) else [value]):
        for piece in json.JSONEncoder(ensure_ascii=False).iterencode(item):
            room -= len(piece)
            if room < 0:
                if not count:
                    raise ToolError("The result is too large. Select a part of it: `describe` shows what there is.")
                return value[:count], True
    return value, False


def outline(value: Any, depth: int = 5) -> Any:
    """The keys, with the type of each value. A list shows its length and its first item."""
    if isinstance(value, dict) and depth:
        shown = {key: outline(value[key], depth - 1 if len(value) < 50 else 0) for key in list(value)[:50]}
        return shown | ({"…": f"{len(value) - 50} more keys"} if len(value) > 50 else {})
    if isinstance(value, list) and value and depth:
        return [outline(value[0], depth - 1), f"{len(value)} items in all"]
    names = {dict: "object", list: "list", str: "text", bool: "boolean", int: "number", float: "number"}
    return names.get(type(value), "null")
