"""Keeps what a server printed, and what the config says of it, from callers who are not to see either."""

from typing import Self

from requisite_hub._runtime.redaction import redact
from requisite_hub.core.context import CallContext
from requisite_hub.errors import describe


class Detailed(str):
    """The text of a problem that only admins may read. Everyone else gets its `summary`."""

    __slots__ = ("summary",)
    summary: str

    def __new__(cls, text: str, summary: str) -> Self:
        problem = super().__new__(cls, redact(text))
        problem.summary = summary
        return problem


def quoting(summary: str, output: str) -> str:
    """Returns a problem that ends with a server's own words, if it had any."""
    return Detailed(f"{summary}: {output}", summary) if output else summary


def problem_of(error: BaseException) -> str:
    """Returns an error's text. Unlike `str`, it keeps the summary."""
    if error.args and isinstance(error.args[0], Detailed):
        return error.args[0]
    return redact(describe(error))


def shown_to(context: CallContext, problem: str) -> str:
    if isinstance(problem, Detailed) and not context.oversees:
        return f"{problem.summary} (an admin can see the details)"
    return str(problem)
