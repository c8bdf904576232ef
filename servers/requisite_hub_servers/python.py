"""Python in Monty, an interpreter that has no files, network or environment."""

import reprlib
from dataclasses import dataclass
from importlib.util import find_spec
from typing import TYPE_CHECKING, Annotated

from pydantic import Field, PositiveFloat, PositiveInt

from requisite_hub import BuiltinSetup, ConfigError, Permission, Tool, ToolError
from requisite_hub_servers.support.tools import LONGEST_TEXT, offer, with_notice

if TYPE_CHECKING:
    from pydantic_monty import ResourceLimits

_LONGEST = LONGEST_TEXT // 2


@dataclass
class Outcome:
    printed: str
    value: str | None
    truncated: bool

    def as_text(self) -> str:
        text = self.printed + (self.value or "")
        return with_notice(text or "[It printed nothing.]", "The output is cut." if self.truncated else None)


class _ShortRepr(reprlib.Repr):
    """Stops when the room is used up: a small list that holds itself many times over has an endless repr."""

    def __init__(self) -> None:
        super().__init__()
        self.room = _LONGEST
        self.maxlevel = 50
        self.maxlist = self.maxtuple = self.maxset = self.maxfrozenset = self.maxdeque = _LONGEST
        self.maxstring = self.maxlong = self.maxother = _LONGEST + 1

    def repr1(self, x: object, level: int) -> str:
        if self.room <= 0:
            return ""
        room = self.room = self.room - 1
        if isinstance(x, dict):  # The library's own sorts the keys.
            text = (
                "{" + ", ".join(f"{self.repr1(k, level - 1)}: {self.repr1(v, level - 1)}" for k, v in x.items()) + "}"
            )
        elif isinstance(x, int) and x.bit_length() > 14_000:  # Python refuses to write out so many digits.
            text = f"<a whole number of {x.bit_length()} bits>"
        else:
            text = super().repr1(x, level)
        self.room = room - len(text)
        return text[: _LONGEST + 1]


def build(setup: BuiltinSetup, *, seconds: PositiveFloat = 10, memory_mb: PositiveInt = 256) -> list[Tool]:
    if not find_spec("pydantic_monty"):
        raise ConfigError("its sandbox is not installed: pip install pydantic-monty")
    limits: ResourceLimits = {
        "max_feed_duration_secs": seconds,
        "max_total_sleep_secs": seconds,
        "max_memory": memory_mb * 2**20,
    }

    @offer(Permission.READ_ONLY, timeout=2 * seconds + 30)
    async def python(code: Annotated[str, Field(max_length=200_000)]) -> Outcome:
        """Run Python in a sandbox, and get what it prints and the value of its last expression.

        It is a subset, with modules such as math, re, json and datetime. It has no files, network or packages,
        and keeps nothing between calls.
        """
        from pydantic_monty import AsyncMonty, MontyCrashedError, MontyError, MontyRuntimeError, MontySyntaxError

        printed = ""

        def keep(_stream: str, text: str) -> None:
            nonlocal printed
            if len(printed) <= _LONGEST:
                printed += text[: _LONGEST + 1]

        try:
            async with AsyncMonty(request_timeout=seconds + 5) as pool, pool.checkout(limits=limits) as session:
                value = await session.feed_run(code, print_callback=keep)
        except MontyError as error:
            cause = error.display() if isinstance(error, MontyRuntimeError | MontySyntaxError) else str(error)
            if isinstance(error, MontyCrashedError):
                cause = f"It was stopped: it may take {seconds:g} s and {memory_mb} MB. {cause}"
            raise ToolError(printed[:_LONGEST] + cause[-_LONGEST:]) from error
        shown = "" if value is None else _ShortRepr().repr(value)
        return Outcome(printed[:_LONGEST], shown[:_LONGEST] or None, max(len(printed), len(shown)) > _LONGEST)

    return [python]
