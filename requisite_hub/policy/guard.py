"""The namespace as a toolset, showing and calling only what the caller's profile and scope hold."""

from collections.abc import Sequence

from requisite_hub._runtime.codec import Json
from requisite_hub.core.context import Approval, CallContext
from requisite_hub.core.results import ERROR_KEY, Result
from requisite_hub.core.tools import Permission
from requisite_hub.errors import CapabilityError, ProtocolError, did_you_mean
from requisite_hub.namespace.entry import Entry, MonotonicProgress
from requisite_hub.namespace.namespace import Namespace
from requisite_hub.policy.approvals import Approvals
from requisite_hub.policy.views import Views
from requisite_hub.upstream.server import Server
from requisite_hub.wire.protocol import INVALID_PARAMS


class UnknownTool(ProtocolError, CapabilityError):
    """A forbidden tool gets the same words as one that does not exist."""


class Guard:
    def __init__(self, namespace: Namespace, approvals: Approvals) -> None:
        self.namespace, self._approvals = namespace, approvals
        self.view = Views(namespace).of

    async def tools(self, context: CallContext) -> Sequence[Json]:
        if not self.view(context).complete and context.scope is None:
            await self.namespace.wait_for_catalogs(context)
        return self.view(context).definitions

    async def call(self, name: str, arguments: Json, context: CallContext) -> Result:
        view = self.view(context)
        entry = view.entries.get(name)
        if entry is None or (entry.unlisted and _may_yet_come(entry, context)):
            return await self._call_while_starting(name, arguments, context)
        if (context.needs_approval or context.profile.approve) and (
            denial := await self._denial(entry, arguments, context)
        ):
            return denial
        return await entry.call(arguments, context)

    async def _call_while_starting(self, name: str, arguments: Json, context: CallContext) -> Result:
        """A source that is listed only after the call began still gets its turn, under the checks that then apply."""
        entry, tried = await self.entry(name, context), dict[str, str]()
        context = context.but(progress=context.progress and MonotonicProgress(context.progress))
        while entry:
            result = await self._denial(entry, arguments, context) or await entry.call(arguments, context, tried)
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

    async def _denial(self, entry: Entry, arguments: Json, context: CallContext) -> Result | None:
        if self.needs_approval(entry, context):
            approval = Approval(entry.name, arguments, context.caller.id, context.run and context.run.id)
            if not await self._approvals.granted(approval, context):
                return Result.error(
                    f"The call to {entry.name} needs a person's approval, and did not get it.", "denied"
                )
        return None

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
        deny = context.profile.deny
        used = {
            s.server for entry in self.view(context).entries.values() for s in entry.sources if not deny.match(*s.names)
        }
        return [
            server
            for name, server in self.namespace.pool.servers.items()
            if server in used or (context.scope is None and context.profile.knows(name))
        ]

    @staticmethod
    def needs_approval(entry: Entry, context: CallContext) -> bool:
        if context.pinned:
            return False  # This only answers a question of a call that has passed here.
        if context.needs_approval and entry.permission is Permission.DANGEROUS:
            return True
        approve = context.profile.approve
        return approve.match(*entry.names) or any(approve.match(*source.names) for source in entry.sources)

    def _not_there(self, name: str, context: CallContext) -> Result:
        if (
            context.scope is None
            and context.profile.permits(name)
            and (down := self.namespace.down_suppliers(name, context))
        ):
            return Result.error(f"Tool '{name}' cannot be reached. {down}", "unavailable")
        raise UnknownTool(
            INVALID_PARAMS, f"Unknown tool '{name[:200]}'.{did_you_mean(name, self.view(context).entries)}"
        )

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
        exists = bool(self.namespace.table(context).matching(wanted))
        if not entries() and (exists or not context.profile.permits(wanted, f"{wanted}_")):
            return f"Profile '{context.profile.name}' allows nothing of '{wanted}'."
        known = {entry.capability for entry in self.view(context.but(scope=None)).entries.values()}
        return await self.namespace.why_missing(wanted, context, known)


def _may_yet_come(entry: Entry, context: CallContext) -> bool:
    """A server that is known to be down is waited for only if nothing else could serve."""
    return len(entry.unlisted) == len(entry.sources) or any(
        server.state(context)[0] != "down" for server in entry.unlisted
    )


def _listed(entry: Entry | None) -> set[str]:
    return {source.label for source in entry.sources if source.definition} if entry else set()
