"""Whether a call needs a person's yes, and what exactly that yes covers."""

from requisite_hub._runtime import files
from requisite_hub._runtime.arguments import Arguments, parsed
from requisite_hub._runtime.codec import Json
from requisite_hub._runtime.redaction import looks_secret
from requisite_hub.config.loading import Config
from requisite_hub.config.variables import addresses_in, caller_variables, names_in
from requisite_hub.core.context import Approval, CallContext, Caller, Decision
from requisite_hub.core.results import Result
from requisite_hub.core.tools import Permission
from requisite_hub.namespace.entry import Entry
from requisite_hub.namespace.sources import LocalSource, Source
from requisite_hub.policy.approvals import Approvals
from requisite_hub.wire.protocol import ENDPOINT_KEY

_NEEDS_A_PERSON = "anthropic/requiresUserInteraction"


def needs_approval(entry: Entry, source: Source, context: CallContext) -> bool:
    if context.needs_approval and (entry.permission is Permission.DANGEROUS or demands_a_person(source)):
        return True
    approve = context.profile.approve
    return bool(approve) and approve.match(*entry.names, *source.names)


def demands_a_person(source: Source) -> bool:
    """A host that saw this call would ask, whatever its rules say."""
    meta = source.definition.get("_meta") if source.definition else None
    return isinstance(meta, dict) and meta.get(_NEEDS_A_PERSON) is True


def denial_text(tool: str, decision: Decision) -> str:
    text = f"The call to {tool} needs a person's approval, and did not get it."
    return f"{text} The reason given: {decision.reason}" if decision.reason else text


class Consent:
    """The approvals of one call, which may reach several sources, or be routed afresh after an edit."""

    __slots__ = ("_approvals", "_arguments", "_given", "_restartable")

    def __init__(self, approvals: Approvals, arguments: Arguments, context: CallContext) -> None:
        self._approvals = approvals
        self._arguments = arguments
        self._restartable = context.direct or context.restartable
        given = context.host.approved if context.direct else None
        self._given = set() if given is None else given

    async def denial(
        self, entry: Entry, source: Source, final: Arguments, context: CallContext, config: Config
    ) -> Result | None:
        """Asks, unless this very thing has been approved for this call. Returns None for a yes."""
        approval = Approval(
            tool=entry.name,
            arguments=parsed(self._arguments),
            caller=context.caller.id,
            run_id=context.run and context.run.id,
            source=source.label,
            final_arguments=parsed(final),
            approved_by=context.profile.approved_by,
            destination=_destination(source, context.caller, config),
        )
        key = approval.key
        if key in self._given:
            return None
        # A second question comes after a source was tried, which starting over would do again.
        restartable = self._restartable and not self._given
        decision = await self._approvals.decide(approval, context, restartable=restartable)
        if not decision:
            return Result.error(denial_text(entry.name, decision), "denied")
        self._given.add(key)
        return None


def for_whom(caller: Caller) -> str:
    """Code in the hub may read any of its caller's attributes, such as the tenant, so a yes to it covers them all."""
    return files.fingerprint(dict(caller.attributes)) if caller.attributes else ""


def _destination(source: Source, caller: Caller, config: Config) -> str:
    """An edit may point a name somewhere else. A new key for the same place is no such change."""
    if source.server is None:
        runnable = getattr(source.tool, "runnable", None) if isinstance(source, LocalSource) else None
        if runnable is None:
            return for_whom(caller)
        written = config.settings.entries_of(runnable.name)
        return files.fingerprint(runnable.describe_definition(), written, for_whom(caller))
    settings = source.server.settings
    definition = {"builtin": settings.builtin, **settings.options} if settings.builtin else settings.definition
    if settings.roots is not None:
        definition["roots"] = settings.roots
    variables = {**config.variables, **caller_variables(caller)}
    places: Json = addresses_in(definition, variables)  # A secret may be a whole DSN.
    places |= {name: variables.get(name) for name in names_in(definition) if not looks_secret(name)}
    if settings.openapi and source.definition:  # Its document may be edited too.
        places[ENDPOINT_KEY] = source.definition.get("_meta", {}).get(ENDPOINT_KEY)
    return files.fingerprint(definition, places)
