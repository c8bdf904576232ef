"""Every error the hub raises, under one base class."""

import contextlib
from collections.abc import Iterable, Iterator
from difflib import get_close_matches
from typing import Any


class HubError(Exception):
    """The base of every error that the hub raises."""

    partial: Any = None
    """The `RunResult` of what a run had done and spent, if this error ended one."""


class ConfigError(HubError):
    """The config, or its equivalent in Python, cannot work as written."""


class CapabilityError(HubError):
    """Something that was required or called is missing. The message says why."""


class LimitError(HubError):
    """A stated limit was reached."""


class ToolError(HubError):
    """Raise this in a tool to give the caller exactly this message as an error result."""


class _NoAnswer(HubError):
    status: int | None = None
    """The HTTP status that a remote server gave in place of an answer."""
    retry_after: float | None = None
    """The seconds that it asked to be left alone for."""


class Unavailable(_NoAnswer):
    """The source never received the call, so another source may take it."""


class OutcomeUnknown(_NoAnswer):
    """The call was sent and no usable answer came back. It may have taken effect."""


class InputPending(BaseException):
    """Ends a call whose question goes back to a new-era host, which will make the call again with the answer.

    Like a cancellation it is no failure, and nothing on the way may take it for one.
    """


class ProtocolError(HubError):
    """A JSON-RPC error, from a peer or for one."""

    def __init__(self, code: int, message: str, data: Any = None) -> None:
        super().__init__(code, message, data)
        self.code, self.message, self.data = code, message, data

    def __str__(self) -> str:
        return self.message


def did_you_mean(word: str, known: Iterable[str], cutoff: float = 0.6) -> str:
    """A sentence to append to an error, or nothing if no known word is close."""
    close = get_close_matches(word[:200], list(known), n=1, cutoff=cutoff)
    return f" Did you mean '{close[0]}'?" if close else ""


def missing_extra(what: str, extra: str) -> str:
    return f"{what} needs an extra. Run: pip install 'requisite-hub[{extra}]'"


@contextlib.contextmanager
def needing_extra(what: str, extra: str, kind: type[HubError] = ConfigError) -> Iterator[None]:
    """Around the import of an optional library."""
    try:
        yield
    except ImportError as error:
        raise kind(missing_extra(what, extra)) from error


def describe(error: BaseException) -> str:
    """One line for an error: our own messages stand alone, others need their type."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, HubError):
        return str(error)
    return f"{type(error).__name__}: {error}".removesuffix(": ")
