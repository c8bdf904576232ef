"""A source's `result`: picks the capability's answer out of the source's."""

import contextlib
from functools import cache
from typing import Any

from requisite_hub._runtime.codec import Json, decode, to_text
from requisite_hub.core.results import PAGE_KEY, Result


class _Null(dict[str, Any]):
    """Stands for a null that is in the data, and for any field of one. JMESPath gives None for what is missing too."""

    def get(self, key: str, default: Any = None) -> "_Null":
        return self


_NULL = _Null()


def _with_nulls_marked(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _with_nulls_marked(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_with_nulls_marked(item) for item in value]
    return _NULL if value is None else value


def _is_nothing(value: Any) -> bool:
    """An expression such as `{total: sum, tax: vat}` builds its frame whether or not anything matches."""
    if value and isinstance(value, dict | list):
        return all(map(_is_nothing, value.values() if isinstance(value, dict) else value))
    return value is None


def replaced(result: Result, answer: Result) -> Result:
    """Return `answer`, with all of `result` that is not its content."""
    kept = {key: field for key, field in result.fields.items() if key not in ("content", "structuredContent")}
    answer.fields = kept | answer.fields
    answer.has_news = result.has_news
    return answer


@cache
def _options() -> Any:
    """JMESPath's own conversions round a number to a float."""
    from jmespath import Options
    from jmespath.functions import Functions, signature

    class Exact(Functions):
        @signature({"types": []})
        def _func_to_string(self, value: Any) -> str:
            return to_text(value)

        @signature({"types": []})
        def _func_to_number(self, value: Any) -> Any:
            with contextlib.suppress(ValueError):
                number = decode(value) if isinstance(value, str) else value
                if isinstance(number, int | float) and not isinstance(number, bool):
                    return number
            return super()._func_to_number(value)  # type: ignore[misc]

    return Options(custom_functions=Exact())


class Extraction:
    def __init__(self, expression: str) -> None:
        import jmespath

        self._expression = jmespath.compile(expression)
        self._options = _options()

    def apply(self, result: Result, arguments: Json) -> Result:
        if result.is_error or not result.is_complete:
            return result
        try:
            data = result.structured
            if data is None:
                data = decode(result.text)
            value = self._expression.search(data, self._options)
            found = not _is_nothing(value) or not _is_nothing(self._expression.search(_with_nulls_marked(data)))
        except (ValueError, RecursionError):  # Text that is not JSON, or a JMESPath function given the wrong type.
            found = False
        if not found:
            message = (
                f"Nothing in the source's answer matches '{self._expression.expression}'. The call itself was made."
            )
            failure = Result.error(message, "no_match")
            return failure.tell(result.notice) if result.notice else failure
        answer = Result.of_text(to_text(value))
        if not isinstance(value, str):  # Or a program would take the text "3" for the number.
            answer.fields["structuredContent"] = value
        answer.fields["content"] += [block for block in result.content[1:] if PAGE_KEY in (block.get("_meta") or ())]
        return replaced(result, answer)
