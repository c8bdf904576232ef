"""Takes one call to a capability from source to source, until one answers or none may.

A read moves on whenever a source fails it. A write is more careful: a standby has other data, so it gets the write only
when every source before it is down, and the model is told.
"""

import asyncio
from collections.abc import AsyncIterator
from dataclasses import dataclass

from requisite_hub._runtime.arguments import Arguments, parsed
from requisite_hub._runtime.codec import to_text
from requisite_hub._runtime.redaction import log, redact
from requisite_hub.core.context import CallContext
from requisite_hub.core.results import SOURCE_KEY, Result
from requisite_hub.core.retrying import pause_before
from requisite_hub.errors import OutcomeUnknown, ProtocolError, Unavailable
from requisite_hub.namespace import failures
from requisite_hub.namespace.mapping import Unfit
from requisite_hub.namespace.progress import MonotonicProgress
from requisite_hub.namespace.route import CapabilityRoute
from requisite_hub.namespace.sources import Check, Source
from requisite_hub.wire import protocol

_LONGEST_PAUSE = 30.0
"""A source that asks for more seconds than this is not retried within the call."""
_OUTAGES = ("unavailable", "no_source", "no_answer")
"""The kinds of error by which a hub says that it could not get an answer."""


async def call_route(route: CapabilityRoute, arguments: Arguments, context: CallContext) -> Result:
    """Make a call that nobody checks. Most are answered at the first source, and need nothing of `Failover`."""
    source = route.first
    if (
        source is None
        or context.profile.deny.written
        or context.pinned
        or context.progress
        or (route.group and not _stays_at(source, route, route.group, context))
        or (source is not route.sources[0] and not route.may_skip_quietly())
    ):
        return await Failover(route, arguments, context, None, None).run()
    outcome: Result | Exception
    try:
        wait_for_start = route.writes and not source.is_down(context)
        outcome = await source.call(route.prepare_for_first(arguments), context, wait_for_start=wait_for_start)
    except (Unfit, Unavailable, OutcomeUnknown, ProtocolError) as error:
        outcome = error
    else:
        if source.reader:
            outcome = source.reader.apply(outcome, parsed(arguments))
        fields = outcome.fields
        if "isError" not in fields or not outcome.is_error:
            if "_meta" in fields:
                return _answered(outcome, source)
            outcome.answered_by = source.label
            fields["_meta"] = route.meta_of_first
            return outcome
    return await Failover(route, arguments, context, None, None, outcome).run()


def _stays_at(source: Source, route: CapabilityRoute, group: str, context: CallContext) -> bool:
    """Say whether a sticky call can go to this source with nothing to remember or to tell."""
    home = route.homes.find(group, context)
    return home == source.place if home else not route.writes


def _answered(result: Result, source: Source) -> Result:
    result.answered_by = source.label
    return result.note(SOURCE_KEY, source.label)


@dataclass(slots=True)
class _Failure:
    reason: str
    repeatable: bool = False
    """Sending the same call to the same source again could work."""
    may_come_up: bool = False
    """The source could not be reached, and is worth waiting for if no other answers."""
    retry_after: float | None = None


class Failover:
    """One call's way through a route."""

    __slots__ = ("_arguments", "_check", "_context", "_failures", "_home", "_notices", "_outcome", "_route", "_tried")

    def __init__(
        self,
        route: CapabilityRoute,
        arguments: Arguments,
        context: CallContext,
        tried: dict[str, str] | None,
        check: Check | None,
        outcome: Result | Exception | None = None,
    ) -> None:
        """`tried` holds the sources that have already failed this call, with their reasons.

        `outcome` is what came of sending it to the route's first source, if that has been done.
        """
        if context.progress and not isinstance(context.progress, MonotonicProgress):
            context = context.but(progress=MonotonicProgress(context.progress))
        self._route = route
        self._arguments = arguments
        self._context = context
        self._tried = tried
        self._check = check
        self._outcome = outcome
        self._failures: dict[Source, _Failure] = {}
        self._notices: tuple[str, ...] = ()
        self._home = route.homes.find(route.group, context) if route.group else None

    async def run(self) -> Result:
        route = self._route
        context = self._context
        deny = context.profile.deny if self._outcome is None else None  # There was none when the call was sent.
        sources = route.sources
        if self._home:
            # An outcome is the first source's, even if another call has moved the session meanwhile.
            sent_to = route.first if self._outcome is not None else None
            sources = sorted(sources, key=lambda source: (source is not sent_to, source.place != self._home))
        personal = False
        ending = None
        for source in sources:
            if context.pinned and context.pinned != source.label:
                continue
            if source.held_back or (deny and deny.match(*source.names)):
                if route.writes:
                    ending = None if self._failures else await self._denial(source)
                    break
                if not source.held_back:
                    continue  # It gets no reason: the caller is not to know of it.
            server = source.server
            if server is not None and server.personal and server.holds_credentials_of(context):
                personal = True
            elif personal:
                reason = "it uses shared credentials, and this call is made with the caller's own"
                self._failures[source] = _Failure(reason)
                continue
            if self._tried and source.label in self._tried:
                continue
            if result := await self._attempt(source, route.writes and not source.is_down(context)):
                return result
            if route.writes and source is not sources[-1] and (ending := await self._held(source)):
                break
        if waiting := [source for source, failure in self._failures.items() if failure.may_come_up]:
            async for source in _as_they_settle(waiting, context):
                if result := await self._attempt(source, True):
                    return result
        self._report()
        result = ending or self._no_source()
        for notice in self._notices:
            result.tell(notice)
        return result

    async def _attempt(self, source: Source, wait_for_start: bool) -> Result | None:
        """Return the call's result, or None after noting why this source gave none."""
        context = self._context
        if source.definition is None:
            self._failures[source] = _Failure(await source.problem(context) or "it is still starting")
            return None
        try:
            arguments = source.final_arguments(self._arguments)
        except Unfit as error:
            self._failures[source] = _Failure(str(error))
            self._outcome = None
            return None
        retries = 0
        while True:
            try:
                if refusal := self._check and await self._refusal(self._check, source, arguments, wait_for_start):
                    return refusal
                result = await self._send(source, arguments, wait_for_start)
            except Unavailable as error:
                unreached = source.server is not None and error.status is None and error.retry_after is None
                failure = _Failure(str(error), True, unreached, error.retry_after)
            except OutcomeUnknown as error:
                if not self._route.safe_to_repeat or context.pinned:
                    unanswered = failures.unanswered(source.label, error, safe_to_repeat=self._route.safe_to_repeat)
                    return await self._told(source, unanswered, wrote=True)
                failure = _Failure(str(error), True, retry_after=error.retry_after)
            except ProtocolError as error:
                if (judged := self._judge(source, error, retries)) is None:
                    raise
                failure = judged
            else:
                if not result.is_error or (judged := self._judge(source, result, retries)) is None:
                    wrote = not result.is_error or result.error_kind == "no_match"
                    await self._told(source, _answered(result, source), wrote=wrote)
                    if self._failures:
                        log.debug("%s was answered by %s", self._route.name, source.label)
                    return result
                failure = judged
                if result.has_news and result.notice:
                    self._notices += (result.notice,)
            self._failures[source] = failure
            if isinstance(context.progress, MonotonicProgress):
                context.progress.next_source()
            retries += 1
            if retries > source.retries or not failure.repeatable or (failure.retry_after or 0) > _LONGEST_PAUSE:
                return None
            await asyncio.gather(pause_before(retries), asyncio.sleep(failure.retry_after or 0))
            wait_for_start = True

    async def _refusal(self, check: Check, source: Source, arguments: Arguments, wait: bool) -> Result | None:
        # Nobody is asked to approve a call to a source that could not take it.
        if not (wait and source.server) and (problem := await source.problem(self._context)):
            raise Unavailable(problem)
        return await check(source, arguments)

    async def _send(self, source: Source, arguments: Arguments, wait_for_start: bool) -> Result:
        if (outcome := self._outcome) is not None:
            self._outcome = None
            if isinstance(outcome, Exception):
                raise outcome
            return outcome
        result = await source.call(arguments, self._context, wait_for_start=wait_for_start)
        return source.reader.apply(result, parsed(self._arguments)) if source.reader else result

    def _judge(self, source: Source, answer: Result | ProtocolError, retries: int) -> _Failure | None:
        """Return None if an error is the call's answer."""
        route = self._route
        if not route.safe_to_repeat or self._context.pinned:
            return None
        if isinstance(answer, Result):
            text = answer.text
            reason = f"it answered with an error: {text[:2000]}"
        elif answer.code == protocol.URL_ELICITATION_REQUIRED:
            return None  # Being sent to a page to sign in is no failure of the source.
        else:
            text = f"{answer} {to_text(answer.data or '')}"
            reason = f"it answered with error {answer.code}: {answer}"
        from requisite_hub.namespace.outages import reads_as_outage

        said_so = isinstance(answer, Result) and answer.error_kind in _OUTAGES
        outage = said_so or reads_as_outage(text, parsed(self._arguments))
        moves_on = route.on_error == "next" or (outage and route.on_error == "outage" and len(route.sources) > 1)
        if moves_on or (outage and retries < source.retries):
            return _Failure(reason, outage)
        return None

    async def _denial(self, source: Source) -> Result:
        why = await source.problem(self._context) if source.held_back else None
        if why is None or self._context.profile.deny.match(*source.names):
            why = "the caller may not use it"
        message = f"Not called: '{self._route.name}' writes, so only its preferred source may take it, and {why}."
        return Result.error(message, "denied")

    async def _held(self, source: Source) -> Result | None:
        """Return the error for a write that must not go past this source, or None if it may."""
        context = self._context
        failure = self._failures[source]
        if source.definition is None:
            # A server that is known to lack the tool will never take the call. One that is starting may yet.
            if source.server is None or source.is_down(context) or not source.unlisted:
                return None
        elif self._route.safe_to_repeat:
            return None
        else:
            if failure.may_come_up and source.server and not source.is_down(context):
                await source.server.settled(context)  # Its supervisor may not have noticed yet.
            if await source.problem(context):
                return None
        message = (
            f"Not called: {source.label} did not take the call: {failure.reason.rstrip('.')}. "
            "A write goes to a standby only when the source before it is down."
        )
        kind = "unavailable" if failure.repeatable or source.definition is None else "invalid_arguments"
        return failures.failed(message, kind, failure.retry_after, source=source.label)

    async def _told(self, source: Source, result: Result, *, wrote: bool) -> Result:
        """Add what the model must know about where its call went, and keep the session where it has written."""
        route = self._route
        self._failures.pop(source, None)  # It may only have been slow to start.
        if self._failures:
            self._report()
        for notice in self._notices:
            result.tell(notice)
        if not result.is_complete and not result.get("taskId"):
            return result
        home = self._home
        is_away = home is not None and home != source.place
        if route.writes and source is not route.sources[0]:
            result.tell(f"This call went to the standby {source.label}, not to the preferred source.")
        if is_away:
            result.tell(
                f"This session's earlier calls went to {home}, which could not take this one. "
                f"{source.place} took it, and has nothing of what was done there."
            )
        # A server that only lacks this tool still has the session's state.
        left = next((other for other in route.sources if other.place == home), None) if is_away else None
        if route.group and (left or (home is None and route.binds)):
            if route.writes and wrote:
                route.homes.settle(route.group, self._context, source.place)
            elif left and await left.problem(self._context):
                route.homes.settle(route.group, self._context, None)
        return result

    def _report(self) -> None:
        route = self._route
        for source, failure in self._failures.items():
            log.debug("%s passed over %s: %s", route.name, source.label, failure.reason)
            if route.events.wants("failover"):
                caller = self._context.caller.id
                route.events.emit(
                    "failover", tool=route.name, caller=caller, source=source.label, reason=failure.reason
                )

    def _no_source(self) -> Result:
        reasons = dict(self._tried or {})
        for source in self._route.sources:
            if source in self._failures:
                reasons[source.label] = redact(self._failures[source].reason)
        listed = "".join(f"\n- {label}: {reason}" for label, reason in reasons.items())
        waits = [failure.retry_after for failure in self._failures.values() if failure.retry_after is not None]
        message = f"No source could serve '{self._route.name}'.{listed}"
        return failures.failed(message, "no_source", min(waits, default=None), sources=reasons)


async def _as_they_settle(sources: list[Source], context: CallContext) -> AsyncIterator[Source]:
    """Yield each source once its start has worked or failed, so that one that hangs holds up none of the others."""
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
