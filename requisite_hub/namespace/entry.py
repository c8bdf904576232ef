"""One published tool."""

from collections.abc import Coroutine
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from requisite_hub._runtime.arguments import Arguments, parsed
from requisite_hub._runtime.codec import Json, Raw
from requisite_hub.core.context import CallContext
from requisite_hub.core.patterns import Patterns
from requisite_hub.core.results import Result
from requisite_hub.core.schemas import Checker, wrong_arguments
from requisite_hub.core.tools import Permission
from requisite_hub.errors import OutcomeUnknown, Unavailable
from requisite_hub.namespace import failures
from requisite_hub.namespace.failover import Failover, call_route
from requisite_hub.namespace.mapping import Unfit
from requisite_hub.namespace.route import CapabilityRoute
from requisite_hub.namespace.sources import Check, Source
from requisite_hub.namespace.uris import is_visible_to
from requisite_hub.upstream.server import Server
from requisite_hub.wire import protocol


@dataclass(eq=False)
class Entry:
    definition: Json
    capability: str
    names: tuple[str, ...]
    """What `allow` and `requires` may call it."""
    sources: list[Source]
    """Best first."""
    permission: Permission
    safe_to_repeat: bool
    route: CapabilityRoute | None = None
    """None for a tool that is published as it is, with its one source."""
    checker: Checker | None = None
    unlisted: tuple[Server, ...] = ()
    """The servers that may turn out to be sources, and have never listed their tools."""
    exempt: bool = False
    """A profile need not allow it by name: an agent's own tool, or one of the hub's."""

    @classmethod
    def plain(cls, definition: Json, capability: str, source: Source) -> "Entry":
        level = Permission.of(definition)
        return cls(
            definition, capability, (definition["name"], *source.names), [source], level, level is Permission.READ_ONLY
        )

    @property
    def name(self) -> str:
        name: str = self.definition["name"]
        return name

    @property
    def declared(self) -> bool:
        return self.route is not None

    @cached_property
    def for_models(self) -> bool:
        """It is false for a tool that its server keeps for an app's page."""
        return all(is_visible_to("model", source.definition) for source in self.sources if source.definition)

    @cached_property
    def mirrors_arguments(self) -> bool:
        return protocol.mirrors_arguments(self.definition)

    @property
    def always_loaded(self) -> bool:
        """Whether it stays in the model's list under a tool search."""
        for source in self.sources:
            wanted = source.server.settings.always_load if source.server else False
            if wanted is True or (wanted and Patterns(wanted).match(*source.names)):
                return True
        return False

    def call(
        self,
        arguments: Arguments,
        context: CallContext,
        tried: dict[str, str] | None = None,
        check: Check | None = None,
    ) -> Coroutine[Any, Any, Result]:
        """`tried` holds the sources that have already failed this call, with their reasons."""
        # Not async, so that a call has one frame less to pass.
        if context.needs_approval and not self.for_models:  # The host has not made this call, so no page has.
            return _answer(Result.error(f"Unknown tool '{self.name}'.", "unknown_tool"))
        route = self.route
        if route is None:
            return self._call_only_source(arguments, context, check)
        if checker := self.checker:
            if type(arguments) is Raw:
                arguments = parsed(arguments)
            if faults := checker.faults(arguments):
                return _answer(self._wrong(faults))
        if check is None and tried is None:
            return call_route(route, arguments, context)
        return Failover(route, arguments, context, tried, check).run()

    def _wrong(self, faults: list[str]) -> Result:
        return wrong_arguments(self.name, self.definition["inputSchema"], faults)

    async def _call_only_source(self, arguments: Arguments, context: CallContext, check: Check | None) -> Result:
        source = self.sources[0]
        try:
            if source.override:
                arguments = source.final_arguments(arguments)
            if check and (refusal := await check(source, arguments)):
                return refusal
            result = await source.call(arguments, context, wait_for_start=True)
        except Unfit as error:
            return self._wrong([str(error)])
        except Unavailable as error:
            return failures.unavailable(source.label, error)
        except OutcomeUnknown as error:
            return failures.unanswered(source.label, error, safe_to_repeat=self.safe_to_repeat)
        result.answered_by = source.label
        return result


async def _answer(result: Result) -> Result:
    return result
