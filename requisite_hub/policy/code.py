"""`hub_code`: runs a model's program in a sandbox, so that a task of many calls costs the model one."""

import asyncio
import reprlib
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from requisite_hub._runtime.codec import Json, decode, encode, rounded, to_text
from requisite_hub._runtime.deadlines import Deadline, Expired
from requisite_hub._runtime.redaction import redact
from requisite_hub.core.context import CallContext
from requisite_hub.core.results import Result, has_value
from requisite_hub.core.retrying import never_sent
from requisite_hub.core.tools import Permission
from requisite_hub.errors import missing_extra
from requisite_hub.policy.digits import Digits

if TYPE_CHECKING:
    from pydantic_monty import ResourceLimits

SECONDS = 10
"""Of the program's own work. Time in calls counts against `limits.timeout`."""
MEMORY_MB = 256
CALLS = 1000
CALLS_AT_ONCE = 16
OUTPUT = 20_000
"""Characters."""
PROGRAMS = 16
"""At once, on one hub. Each is a process."""
_VALUES = 200_000
"""The most values in a call's arguments or in the last expression. Shared parts could make a small one endless."""

CODE: Json = {
    "name": "hub_code",
    "description": "Run a short Python program that calls tools, and get only what it prints and its last expression. "
    "Prefer it to a series of calls, and to reading long results. "
    '`await call("tool_name", key=value)` gives the structured result, or else the text, and raises RuntimeError '
    "if the tool fails. asyncio.gather, json, re, math and datetime work; there are no files, network or packages.",
    "inputSchema": {
        "type": "object",
        "properties": {"code": {"type": "string", "maxLength": 200_000}},
        "required": ["code"],
        "additionalProperties": False,
    },
    "annotations": Permission.DANGEROUS.annotations,
}


def sandbox_problem() -> str | None:
    return None if find_spec("pydantic_monty") else missing_extra("hub_code", "sandbox")


@dataclass
class _Call:
    name: str
    arguments: Json
    result: Result | None = None
    """None until it is answered."""


class Program:
    """One run of a program. It is never run again, so whatever stops it, the model is told what it has done."""

    def __init__(self, call: Callable[[str, Json], Awaitable[Result]], writes: Callable[[str], bool]) -> None:
        self._send = call
        self._writes = writes
        self._printed = ""
        self._digits = Digits()
        self._count = 0
        self._unanswered = 0
        """How many writes the program has asked for and not heard back from."""
        self._has_ended = False
        self._made: list[_Call] = []
        """The writes, in the order in which they were begun."""
        self._notices: dict[str, None] = {}
        self._tasks: dict[asyncio.Task[Result], bool] = {}
        """The calls under way, and whether each writes."""
        self._slots = asyncio.Semaphore(CALLS_AT_ONCE)

    async def run(self, code: str, context: CallContext, timeout: float) -> Result:
        if problem := sandbox_problem():
            return Result.error(problem, "unavailable")
        shown = ""
        self._digits.note(code)
        try:
            with Deadline(timeout, context.pauses):
                shown, failure = await self._execute(code)
                self._has_ended = True
                if failure is None and self._unanswered:
                    failure = "\nThe program ended before all its writes were answered. Each call needs await."
                # A write that is under way is seen to its end, so that its outcome can be told.
                if writing := [task for task, writes in self._tasks.items() if writes]:
                    await asyncio.wait(writing)
        except Expired:
            failure = f"The program was stopped after {timeout:g} s."
        finally:
            self._has_ended = True
            for task in self._tasks:
                task.cancel()
        output = self._printed + shown
        if len(output) > OUTPUT:
            output = f"{output[:OUTPUT]}\n[The output is cut at {OUTPUT} characters. Print less.]\n"
        if failure is None:
            result = Result.of_text(output or "[It printed nothing.]")
        else:
            result = Result.error(f"{output}{failure[-4000:]}\n{self._account()}", "program_failed")
        for notice in self._notices:
            result.tell(notice)
        return result

    async def _execute(self, code: str) -> tuple[str, str | None]:
        """Return the last expression as text, and why the program failed if it did."""
        from pydantic_monty import AsyncMonty, MontyCrashedError, MontyError, MontyRuntimeError, MontySyntaxError

        limits: ResourceLimits = {
            "max_feed_duration_secs": SECONDS,
            "max_total_sleep_secs": SECONDS,
            "max_memory": MEMORY_MB * 2**20,
            "max_suspensions": 10 * CALLS,
        }
        try:
            async with AsyncMonty(request_timeout=2 * SECONDS + 5) as pool, pool.checkout(limits=limits) as session:
                value = await session.feed_run(code, external_lookup={"call": self._call}, print_callback=self._print)
        except (MontyRuntimeError, MontySyntaxError) as error:
            return "", error.display()
        except MontyCrashedError as error:
            return "", f"The program was stopped: it may take {SECONDS} s and {MEMORY_MB} MB. {error}"
        except MontyError as error:
            return "", str(error)
        try:
            return "" if value is None else to_text(self._digits.restored(_plain(value), exactly=False)), None
        except ValueError:
            return reprlib.repr(value), None

    def _print(self, _stream: str, text: str) -> None:
        if len(self._printed) <= OUTPUT:
            self._printed += text[: OUTPUT + 1]

    async def _call(self, name: object, arguments: object = None, /, **keywords: Any) -> Any:
        if not isinstance(name, str) or not isinstance(arguments, dict | None):
            raise TypeError('Write: await call("tool_name", key=value)')
        if self._count >= CALLS:
            raise RuntimeError(f"A program may make {CALLS} calls.")
        given = _plain({**(arguments or {}), **keywords})
        writes = self._writes(name)
        call = _Call(name, self._digits.restored(given, exactly=writes))
        self._count += 1
        self._unanswered += writes
        async with self._slots:
            if self._has_ended:  # Nobody would be told of this call.
                raise RuntimeError("The program has ended.")
            # A task of its own, since the sandbox cancels this one when the program fails elsewhere.
            task = asyncio.create_task(self._make(call))
            self._tasks[task] = writes
            task.add_done_callback(self._tasks.pop)
            result = await asyncio.shield(task)
        self._unanswered -= writes
        if result.is_error:
            raise RuntimeError(f"{name}: {result.text}")
        value = result.structured if has_value(result) else _as_text(result)
        self._digits.note(to_text(value))
        return value if isinstance(value, str) else rounded(value)

    async def _make(self, call: _Call) -> Result:
        if self._writes(call.name):
            self._made.append(call)
        call.result = await self._send(call.name, call.arguments)
        if call.result.notice:
            self._notices[f"In the program's call to {call.name}: {call.result.notice}"] = None
        return call.result

    def _account(self) -> str:
        lines = []
        for call in self._made:
            kind = call.result.error_kind if call.result else "outcome_unknown"
            if call.result and (never_sent(call.result) or kind == "not_recorded"):
                continue
            if kind in ("outcome_unknown", "no_answer"):
                outcome = "outcome unknown"
            else:
                outcome = "answered with an error" if call.result and call.result.is_error and not kind else "done"
            arguments = redact(to_text(call.arguments))
            room = max(OUTPUT // len(self._made), 60)
            lines.append(
                f"- {call.name} {arguments[: min(room, 300)]}{'…' * (len(arguments) > min(room, 300))}: {outcome}"
            )
        if not lines:
            return "It made no writes."
        return "\n".join(["These writes were already made. Do not make them again:", *lines])


def _as_text(result: Result) -> str:
    """Return every block as text, so that an answer with a file in it does not look empty."""
    lines = []
    for block in result.content:
        part = block["resource"] if isinstance(block.get("resource"), dict) else block
        if "text" in part:
            lines.append(str(part["text"]))
        elif block.get("type") == "resource_link":
            lines.append(str(block.get("uri")))
        else:
            lines.append(f"[{part.get('mimeType') or block.get('type')}: only a direct call to the tool can show this]")
    return "\n".join(lines)


def _plain(value: Any) -> Any:
    """Return a value of the program's as JSON values. Raises `ValueError`."""
    pending = [value]
    size = 0
    for _ in range(_VALUES):
        if not pending or size > MEMORY_MB * 2**18:
            break
        item = pending.pop()
        if isinstance(item, dict):
            pending += [*item, *item.values()]
        elif isinstance(item, list | tuple | set | frozenset):
            pending += item
        elif isinstance(item, str | bytes):
            size += len(item)
        elif isinstance(item, float) and item - item:
            raise ValueError(f"{item} is not a number that JSON can carry")
        if len(pending) > _VALUES:
            break
    if pending or size > MEMORY_MB * 2**18:
        raise ValueError(f"A value may have {_VALUES} parts and {MEMORY_MB // 4} MB.")
    try:
        return decode(encode(value))
    except (TypeError, RecursionError) as error:
        raise ValueError(f"Only JSON values can be passed to a tool: {error}") from error
