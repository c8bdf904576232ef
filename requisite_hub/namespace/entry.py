"""One published tool, and how a call to it finds a source."""

import asyncio
from collections.abc import AsyncIterator
from dataclasses import dataclass
from functools import cached_property

from requisite_hub._runtime.codec import Json
from requisite_hub.core.context import CallContext, Progress
from requisite_hub.core.events import Events
from requisite_hub.core.results import SOURCE_KEY, Result
from requisite_hub.core.schemas import Checker, wrong_arguments
from requisite_hub.core.tools import Permission
from requisite_hub.errors import OutcomeUnknown, ProtocolError, Unavailable
from requisite_hub.namespace.sources import Source
from requisite_hub.upstream.server import Server
from requisite_hub.wire import protocol


@dataclass(eq=False)
class Entry:
    definition: Json
    capability: str
    names: tuple[str, ...]
    """What a profile's patterns may call it."""
    sources: list[Source]
    """Best first."""
    events: Events
    permission: Permission
    declared: bool = False
    safe_to_repeat: bool = False
    errors_move_on: bool = False
    """Whether an error answer sends the call to the next source."""
    checker: Checker | None = None
    unlisted: tuple[Server, ...] = ()
    """For each source whose server has never listed its tools, that server."""
    exempt: bool = False
    """A profile need not allow it by name: an agent's own tool, or one of the hub's."""

    @property
    def name(self) -> str:
        name: str = self.definition["name"]
        return name

    @cached_property
    def mirrors_arguments(self) -> bool:
        return protocol.mirrors_arguments(self.definition)

    async def call(self, arguments: Json, context: CallContext, tried: dict[str, str] | None = None) -> Result:
        """`tried` holds the sources that have already failed this call, with their reasons."""
        if self.checker and (faults := self.checker.faults(arguments)):
            return wrong_arguments(self.name, self.definition["inputSchema"], faults)
        if not self.declared:
            return await self._call_only_source(arguments, context)
        if context.progress and len(self.sources) > 1 and not isinstance(context.progress, MonotonicProgress):
            context = context.but(progress=MonotonicProgress(context.progress))
        failures: dict[Source, str] = {}
        absent: list[Source] = []
        candidates = self.candidates(arguments, context, failures)
        for source in candidates:
            if tried and source.label in tried:
                continue
            if source.definition is None:
                failures[source] = await source.problem(context) or ""
            elif result := await self._attempt(source, arguments, context, failures, absent):
                return result
        if absent:
            async for source in _as_they_settle(absent, context):
                if result := await self._attempt(source, arguments, context, failures, None):
                    return result
        self._report(failures, context)
        reasons = {**(tried or {}), **{source.label: failures[source] for source in self.sources if source in failures}}
        listed = "".join(f"\n- {label}: {reason}" for label, reason in reasons.items())
        return Result.error(f"No source could serve '{self.name}'.{listed}", "no_source", sources=reasons)

    async def _call_only_source(self, arguments: Json, context: CallContext) -> Result:
        source = self.sources[0]
        try:
            result = await source.call(arguments, context, wait_for_start=True)
        except Unavailable as error:
            return Result.error(f"{source.label} is unavailable: {error}", "unavailable", source=source.label)
        except OutcomeUnknown as error:
            return self._unanswered(source, error)
        result.answered_by = source.label
        return result

    def candidates(self, arguments: Json, context: CallContext, passed_over: dict[Source, str]) -> list[Source]:
        """The sources that may take this call, best first. Reasons for the others go into `passed_over`."""
        candidates = []
        own_credentials = False
        deny = context.profile.deny
        for source in self.sources:
            # A denied source gets no reason: the caller is not to know of it.
            if (deny and deny.match(*source.names)) or (context.pinned and context.pinned != source.label):
                continue
            server = source.server
            personal = server is not None and server.personal and server.holds_credentials_of(context)
            if own_credentials and not personal:
                passed_over[source] = "it uses shared credentials, and this call is made with the caller's own"
            elif source.refuses and (refused := [name for name in source.refuses if arguments.get(name) is not None]):
                passed_over[source] = f"it cannot take {', '.join(sorted(refused))}"
            else:
                candidates.append(source)
            own_credentials = own_credentials or personal
        return candidates

    async def _attempt(
        self,
        source: Source,
        arguments: Json,
        context: CallContext,
        failures: dict[Source, str],
        absent: list[Source] | None,
    ) -> Result | None:
        """The call's result, or None to go on. `absent` collects sources worth waiting for; without it, wait now."""
        if source.refuses and not source.refuses.isdisjoint(arguments):  # Only nulls get this far.
            arguments = {name: value for name, value in arguments.items() if name not in source.refuses}
        mapping = source.mapping
        try:
            mapped = mapping.arguments(arguments) if mapping else arguments
            if missing := _missing(source, mapped) if len(self.sources) > 1 else None:
                failures[source] = f"it needs {missing}"
                return None
            result = await source.call(mapped, context, wait_for_start=absent is None)
        except Unavailable as error:
            reason = str(error)
            if absent is not None and source.server and source.definition:
                absent.append(source)
        except OutcomeUnknown as error:
            if not self.safe_to_repeat or context.pinned:
                return self._unanswered(source, error)
            reason = str(error)
        except ProtocolError as error:
            # Being sent to a page to sign in is no failure of the source.
            if not self.errors_move_on or context.pinned or error.code == protocol.URL_ELICITATION_REQUIRED:
                raise
            reason = f"it answered with error {error.code}: {error}"
        else:
            result = mapping.result(result) if mapping else result
            if not (self.errors_move_on and result.is_error and not context.pinned):
                if failures:
                    failures.pop(source, None)  # It may only have been slow to start.
                    self._report(failures, context)
                result.answered_by = source.label
                return result.note(SOURCE_KEY, source.label)
            reason = f"it answered with an error: {result.text[:2000]}"
        failures[source] = reason
        if isinstance(context.progress, MonotonicProgress):
            context.progress.next_source()
        return None

    def _report(self, failures: dict[Source, str], context: CallContext) -> None:
        for source, reason in failures.items() if self.events.wants("failover") else ():
            self.events.emit("failover", tool=self.name, caller=context.caller.id, source=source.label, reason=reason)

    def _unanswered(self, source: Source, error: OutcomeUnknown) -> Result:
        if self.safe_to_repeat:
            message = f"{source.label} gave no answer: {error}. It is safe to call again."
            return Result.error(message, "no_answer", source=source.label)
        message = (
            f"Outcome unknown: the call reached {source.label}, and then {error}. "
            "It may have taken effect, so it was not sent again. Check before you repeat it."
        )
        return Result.error(message, "outcome_unknown", source=source.label)


def _missing(source: Source, arguments: Json) -> str | None:
    for name in (source.definition["inputSchema"].get("required") or ()) if source.definition else ():
        if name not in arguments:
            return str(name)
    return None


async def _as_they_settle(sources: list[Source], context: CallContext) -> AsyncIterator[Source]:
    """Each source once its start has worked or failed, so that one that hangs holds up none of the others."""
    waits = {asyncio.create_task(source.server.settled(context)): source for source in sources if source.server}
    try:
        while waits:
            await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
            source = waits.pop(next(wait for wait in waits if wait.done()))
            if not waits or await source.problem(context) is None:
                yield source
    finally:
        for wait in waits:
            wait.cancel()


class MonotonicProgress:
    """Progress may never fall, so each source counts on from where the one before it stopped."""

    def __init__(self, report: Progress) -> None:
        self._report, self._base, self._highest = report, 0.0, -1.0

    def __call__(self, done: float, total: float | None, message: str | None) -> None:
        if self._base:
            done, total = done + self._base, total and total + self._base
        self._highest = done
        self._report(done, total, message)

    def next_source(self) -> None:
        self._base = self._highest + 1
