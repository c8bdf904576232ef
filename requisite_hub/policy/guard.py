"""The namespace as a toolset, showing and calling only what the caller's profile and scope hold."""

import weakref
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass

from requisite_hub._runtime.arguments import Arguments, parsed
from requisite_hub._runtime.codec import Json
from requisite_hub.core.context import Approval, CallContext
from requisite_hub.core.profiles import NOTHING
from requisite_hub.core.results import ERROR_KEY, Result
from requisite_hub.core.rules import Rerouted
from requisite_hub.core.tools import Permission
from requisite_hub.errors import CapabilityError, ProtocolError, did_you_mean
from requisite_hub.namespace.entry import Entry
from requisite_hub.namespace.namespace import Namespace
from requisite_hub.namespace.progress import MonotonicProgress
from requisite_hub.namespace.sources import Source
from requisite_hub.namespace.table import Table
from requisite_hub.policy.approvals import Approvals
from requisite_hub.policy.callers import Callers
from requisite_hub.policy.consent import Consent, denial_text, for_whom, needs_approval
from requisite_hub.policy.quotas import Quotas
from requisite_hub.policy.views import Views
from requisite_hub.upstream.server import Server
from requisite_hub.wire.protocol import INVALID_PARAMS

_NOT_RECORDED = "Not called: it may change something, and the audit log cannot be written to. The hub's log says why."


class UnknownTool(ProtocolError, CapabilityError):
    """A forbidden tool gets the same words as one that does not exist."""


@dataclass(slots=True)
class WriteAhead:
    """Where a call that may change something is recorded before it is sent."""

    record: Callable[[str, str, Arguments, CallContext], Awaitable[bool]] | None = None
    """Takes the tool, the source and the final arguments, and returns whether they were recorded."""


class Guard:
    def __init__(
        self,
        namespace: Namespace,
        approvals: Approvals,
        callers: Callers,
        quotas: Quotas,
        ahead: WriteAhead,
    ) -> None:
        self._ahead = ahead
        self.namespace = namespace
        self._approvals = approvals
        self._callers = callers
        self._quotas = quotas
        self._publishing: weakref.WeakKeyDictionary[Table, dict[str, list[tuple[Entry, Source]]]]
        self._publishing = weakref.WeakKeyDictionary()
        self.view = Views(namespace).of

    async def tools(self, context: CallContext) -> Sequence[Json]:
        await self.namespace.pool.refresh_lists(context)
        if context.run:
            self._callers.renew(context)
        if not self.view(context).complete and context.scope is None:
            await self.namespace.wait_for_catalogs(context)
        return self.view(context).definitions

    async def call(self, name: str, arguments: Arguments, context: CallContext) -> Result:
        if not (context.run or context.needs_approval or context.profile.approve or context.rules.outdated):
            # The request has its caller's present profile, and nothing will wait for a person.
            entry = self.view(context).entries.get(name)
            if entry and not (entry.unlisted and _may_yet_come(entry, context)):
                needs_record = self._ahead.record and entry.permission is not Permission.READ_ONLY
                if not needs_record:
                    context.rules = self._callers.rules
                    try:
                        return await entry.call(arguments, context)
                    except Rerouted:
                        pass
        return await self._call_checked(name, arguments, context)

    async def _call_checked(self, name: str, arguments: Arguments, context: CallContext) -> Result:
        """Applies the rules in force at the moment of sending, however long the call has waited."""
        consent = Consent(self._approvals, arguments, context)
        context.restartable = False  # What the tool goes on to call is not the host's whole request.
        if context.direct and name not in self.view(context).entries:
            name = self.namespace.table(context).page_names.get(name, name)
        while True:
            self._callers.renew(context)
            entry = self.view(context).entries.get(name)
            try:
                if entry is None or (entry.unlisted and _may_yet_come(entry, context)):
                    return await self._call_while_starting(name, arguments, context, consent)
                return await self._send(entry, arguments, context, consent)
            except Rerouted:
                continue

    async def _send(
        self,
        entry: Entry,
        arguments: Arguments,
        context: CallContext,
        consent: Consent,
        tried: dict[str, str] | None = None,
    ) -> Result:
        profile, caller = context.profile, context.caller
        if any(needs_approval(entry, source, context) for source in entry.sources):
            arguments = parsed(arguments)  # Of a key that is written twice, a server might read the one not shown.

        def confirm_route() -> None:
            self._callers.renew(context)
            has_changed = context.profile is not profile or context.caller is not caller
            if has_changed or self.view(context).entries.get(entry.name) is not entry:
                raise Rerouted

        async def check(source: Source, final: Arguments) -> Result | None:
            confirm_route()
            if needs_approval(entry, source, context):
                config = self.namespace.pool.environment.config
                if denial := await consent.denial(entry, source, final, context, config):
                    return denial
                confirm_route()
            record = self._ahead.record
            if record and entry.permission is not Permission.READ_ONLY:
                if not await record(entry.name, source.label, final, context):
                    return Result.error(_NOT_RECORDED, "not_recorded")
                confirm_route()
            return None

        return await entry.call(arguments, context, tried, check)

    async def _call_while_starting(
        self, name: str, arguments: Arguments, context: CallContext, consent: Consent
    ) -> Result:
        """A source that is listed only after the call began still gets its turn, under the checks that then apply."""
        entry = await self.entry(name, context)
        tried: dict[str, str] = {}
        context = context.but(progress=context.progress and MonotonicProgress(context.progress))
        while entry:
            result = await self._send(entry, arguments, context, consent, tried)
            if result.error_kind != "no_source" or result.answered_by:
                return result
            listed = _listed(entry)
            tried = {label: why for label, why in result.meta[ERROR_KEY]["sources"].items() if label in listed}

            def has_more(listed: set[str] = listed) -> bool:
                return bool(_listed(self.view(context).entries.get(name)) - listed)

            await self.namespace.wait_for(name, context, has_more)
            if not has_more():
                return result
            entry = self.view(context).entries.get(name)
        return self._not_there(name, context)

    async def admit_run(self, name: str, arguments: Json, context: CallContext) -> None:
        """Puts a run that was not called by name, such as a workflow's member, to the checks of one that was.

        Raises `CapabilityError` or `LimitError`. One that is not published needs no `allow`, like an agent's own tool.
        """
        self._callers.renew(context)
        if refusal := self._run_refusal(name, context):
            raise CapabilityError(refusal)
        if self._quotas.rates:
            await self._quotas.rates.take("capabilities", name)
        given = None
        while (approval := self._run_approval(name, arguments, context)) and approval.key != given:
            given = approval.key
            if not (decision := await self._approvals.decide(approval, context)):
                raise CapabilityError(denial_text(name, decision))
            self._callers.renew(context)
            if refusal := self._run_refusal(name, context):
                raise CapabilityError(refusal)

    def _run_approval(self, name: str, arguments: Json, context: CallContext) -> Approval | None:
        profile, caller = context.profile, context.caller
        if not (profile.approve and profile.approve.match(*self._names_of_run(name, context))):
            return None
        run = context.run and context.run.id
        return Approval(name, arguments, caller.id, run, name, arguments, profile.approved_by, for_whom(caller))

    async def admit_members(self, context: CallContext) -> None:
        """Raises `CapabilityError` for a workflow that is bound to fail at a member, before it does half its work."""
        for name in context.scope.starts if context.scope else ():
            if refusal := self._run_refusal(name, context):
                raise CapabilityError(refusal)

    async def lapse(self, context: CallContext, confirmed_at: float = 0) -> str | None:
        """Gives a run's context its caller's present rights. Returns why it may not take a step, or None if it may.

        `confirmed_at` is the last time that someone vouched for an issuer's user: the run's start, or a yes to go on.
        """
        if why := await self._callers.lapse(context, confirmed_at):
            return why
        if context.run is None:
            return None
        profile = context.profile
        while profile.parts:  # An agent's policy is about its tools, and need not name the agent.
            profile = profile.parts[0]
        if profile.allow is None and not profile.deny:
            return None
        # An application may run whatever it likes for its users, short of what their profile denies.
        by_name = context.caller.admitted_by is not None
        return self._run_refusal(context.run.name, context.but(profile=profile), needs_allow=by_name)

    def _run_refusal(self, name: str, context: CallContext, *, needs_allow: bool = True) -> str | None:
        profile = context.profile
        if profile is NOTHING:
            return f"'{name}' is refused: its caller, or their profile, is not in the config."
        if profile.deny and profile.deny.match(*self._names_of_run(name, context)):
            return f"Profile '{profile.name}' denies '{name}'."
        if needs_allow and profile.allow is not None:
            published = self._published(name, context)
            if published and not any(profile.permits(*entry.names) for entry, _ in published):
                return f"Profile '{profile.name}' does not allow '{name}'."
        return None

    def _names_of_run(self, name: str, context: CallContext) -> list[str]:
        return [name, *(known for _, source in self._published(name, context) for known in source.names)]

    def _published(self, name: str, context: CallContext) -> list[tuple[Entry, Source]]:
        """Returns the tools through which an agent or workflow of this name can be called."""
        table = self.namespace.table(context)
        if table not in self._publishing:
            runs: dict[str, list[tuple[Entry, Source]]] = {}
            for entry in table.entries.values():
                for source in entry.sources:
                    if source.scope:
                        runs.setdefault(source.label, []).append((entry, source))
            self._publishing[table] = runs
        return self._publishing[table].get(name, [])

    async def entry(self, name: str, context: CallContext) -> Entry | None:
        """Look a name up, after any wait for servers that are still starting."""

        def found() -> bool:
            return bool(_listed(self.view(context).entries.get(name)))

        if not found():
            await self.namespace.wait_for(name, context, found)
        await self.namespace.wait_for_preferred(name, context)
        return self.view(context).entries.get(name)

    def servers(self, context: CallContext) -> list[Server]:
        """The servers that a caller may know of: those they may use a tool of, or that their profile names."""
        used = self.view(context).servers
        return [
            server
            for name, server in self.namespace.pool.servers.items()
            if server in used or (context.scope is None and context.profile.knows(name))
        ]

    def _not_there(self, name: str, context: CallContext) -> Result:
        if (
            context.scope is None
            and context.profile.permits(name)
            and (down := self.namespace.down_suppliers(name, context))
        ):
            return Result.error(f"Tool '{name}' cannot be reached. {down}", "unavailable")
        name = name[:200]
        hint = did_you_mean(name, self.view(context).names_near(name))
        raise UnknownTool(INVALID_PARAMS, f"Unknown tool '{name}'.{hint}")

    async def require(self, context: CallContext, *, working: bool = False) -> None:
        """Raise `CapabilityError` unless the scope has something of all that it requires.

        With `working`, one source of each must also be able to serve now.
        """
        view = self.view(context)
        if not (working or view.missing or not view.complete) or context.scope is None:
            return
        faults = [fault for wanted in context.scope.requires if (fault := await self._fault(wanted, context, working))]
        if faults:
            raise CapabilityError("\n".join(faults))

    async def _fault(self, wanted: str, context: CallContext, working: bool) -> str | None:
        def entries() -> list[Entry]:
            shown = self.view(context).entries
            return [entry for entry in self.namespace.table(context).matching(wanted) if entry.name in shown]

        def found() -> bool:
            sources = (source for entry in entries() for source in entry.sources if source.definition)
            return any(
                not (working and s.server) or s.server.state(context)[0] in ("ready", "stopped") for s in sources
            )

        if not found():
            await self.namespace.wait_for(wanted, context, found)
        for entry in entries()[:1]:
            await self.namespace.wait_for_preferred(entry.name, context)
        if entries() and not working:
            return None
        for source in (source for entry in entries() for source in entry.sources):
            if await source.problem(context) is None:
                return None
        if wanted in self.namespace.table(context).withheld:
            return f"'{wanted}' was edited in a config that has a fault, and is withheld until that is mended."
        exists = bool(self.namespace.table(context).matching(wanted))
        if not entries() and (exists or not context.profile.permits(wanted, f"{wanted}_")):
            profile = context.profile
            if profile.parts:
                return f"The run's read_only, its policy or its caller's profile allows nothing of '{wanted}'."
            return f"Profile '{profile.name}' allows nothing of '{wanted}'."
        known = {entry.capability for entry in self.view(context.but(scope=None)).entries.values()}
        return await self.namespace.why_missing(wanted, context, known)


def _may_yet_come(entry: Entry, context: CallContext) -> bool:
    """A server that is known to be down is waited for only if nothing else could serve."""
    for server in entry.unlisted:
        if server.state(context)[0] != "down":
            return True
    return len(entry.unlisted) == len(entry.sources)


def _listed(entry: Entry | None) -> set[str]:
    return {source.label for source in entry.sources if source.definition} if entry else set()
