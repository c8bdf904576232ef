"""`hub_status`, and the same facts for Python and the command line."""

import asyncio
from time import monotonic

from requisite_hub._runtime import portal
from requisite_hub._runtime.codec import Json
from requisite_hub._runtime.redaction import log, redact_json
from requisite_hub.config.loading import Config
from requisite_hub.config.variables import Unset, expand
from requisite_hub.core.context import LOCAL, CallContext
from requisite_hub.core.results import Result
from requisite_hub.core.tools import Permission, Tool
from requisite_hub.errors import CapabilityError, did_you_mean
from requisite_hub.namespace.entry import Entry
from requisite_hub.namespace.sources import Source
from requisite_hub.policy.guard import Guard
from requisite_hub.upstream.environment import Environment

_LOOK_AGAIN = 1.0


class HubStatus:
    def __init__(self, guard: Guard, environment: Environment) -> None:
        self._guard = guard
        self._namespace = guard.namespace
        self._environment = environment
        self._look: asyncio.Task[list[str]] | None = None
        self._looked_at = 0.0
        self._last_outages: list[str] = []

    async def report(self, context: CallContext) -> Json:
        """Only what the caller's profile lets them know of."""
        context = context.but(scope=None)
        view = self._guard.view(context)
        table = self._namespace.table(context)
        servers: Json = {}
        problems = []
        for server in self._guard.servers(context):
            state, problem = server.state(context)
            servers[server.name] = {"state": state, "tools": view.tool_counts[server]}
            if state == "down":
                servers[server.name]["problem"] = problem
            if server.restarts:
                servers[server.name]["restarts"] = server.restarts
            down_for = server.down_for() if context.oversees else {}
            if down_for.keys() - {context.caller.id, LOCAL.id}:
                servers[server.name]["down_for"] = down_for
            problems += server.notices(context)
        capabilities = {
            name: await self._ranking(sources, context)
            for name, sources in table.sources_of.items()
            if name in view.declared or context.profile.permits(name)
        }
        problems += [problem for name, problem in table.problems if context.profile.permits(name)]
        problems = await self._own_problems(context) + problems
        report: Json = redact_json({"servers": servers, "capabilities": capabilities, "problems": problems})
        return report

    async def _own_problems(self, context: CallContext) -> list[str]:
        """The details may quote the config, or name things outside the caller's profile."""
        environment = self._environment
        outages = await self.outages()
        profile = context.profile
        if profile.admin or (context.oversees and profile.allow is None and not profile.deny):
            return [*environment.problems.values(), *outages, *environment.config.warnings]
        topics = [*environment.problems, *(["store"] if outages else [])]
        return [f"The hub has a problem with its {topic}. Its log has the details." for topic in topics]

    async def outages(self) -> list[str]:
        """Returns a sentence for each Postgres or Redis of the config that does not answer. Callers share one look."""
        config = self._environment.config
        quotas = config.settings.quotas
        if not (config.settings.store or (quotas and quotas.shared)):
            return []
        if self._look is None or (self._look.done() and monotonic() - self._looked_at > _LOOK_AGAIN):
            self._look = portal.spawn(self._look_at_stores(config))
        return await asyncio.shield(self._look)

    async def _look_at_stores(self, config: Config) -> list[str]:
        from requisite_hub.store.health import outages

        quotas = config.settings.quotas
        try:
            found = await outages([config.store_url(), expand(quotas.shared, config.variables) if quotas else None])
        except Unset as error:
            found = [f"The store cannot be used: {error}"]
        if found and found != self._last_outages:
            log.warning("%s", " ".join(found))
        self._last_outages = found
        self._looked_at = monotonic()
        return found

    async def _ranking(self, sources: list[Source], context: CallContext, *, by_family: bool = True) -> Json:
        rows: dict[str, Json] = {}
        for source in sorted(sources, key=lambda source: -source.priority):
            label = (by_family and source.family) or source.label
            if label not in rows and not context.profile.deny.match(*source.names):
                rows[label] = {"source": label, "priority": source.priority, "problem": await source.problem(context)}
        serving = next((row["source"] for row in rows.values() if not row["problem"]), None)
        return {"serving": serving, "sources": list(rows.values())}

    async def explain(self, name: str, context: CallContext) -> Json:
        """Who would answer a call to a tool or capability now, and why not the others."""
        view = self._guard.view(context)
        table = self._namespace.table(context)
        entry: Entry | None = view.entries.get(name)
        members = [entry] if entry else [member for member in view.entries.values() if member.capability == name]
        sources = (
            entry.sources if entry else table.sources_of.get(name) or [s for member in members for s in member.sources]
        )
        if not sources or not (members or context.profile.permits(name)):
            down = self._namespace.down_suppliers(name, context) if context.profile.permits(name) else ""
            raise CapabilityError(
                f"Nothing is published as '{name}'.{f' {down}' if down else did_you_mean(name, view.entries)}"
            )
        facts = {
            "name": name,
            "tools": [member.name for member in members],
            **await self._ranking(sources, context, by_family=not entry),
        }
        if entry:
            facts |= {"permission": entry.permission.value, "safe_to_repeat": entry.safe_to_repeat}
        return redact_json(facts)  # type: ignore[no-any-return]


class StatusTool(Tool):
    def __init__(self, status: HubStatus) -> None:
        self._status = status
        self.definition = {
            "name": "hub_status",
            "description": "Show which of the hub's servers are down and why, and which source serves each capability.",
            "inputSchema": {"type": "object", "properties": {}},
            "annotations": {**Permission.READ_ONLY.annotations, "openWorldHint": False},
        }

    async def call(self, arguments: Json, context: CallContext) -> Result:
        report = await self._status.report(context)
        lines = [
            f"{name}: {facts['state']}, {facts.get('problem') or str(facts['tools']) + ' tools'}"
            for name, facts in report["servers"].items()
        ]
        lines += [
            f"{name}: served by {facts['serving'] or 'nothing'}" for name, facts in report["capabilities"].items()
        ]
        for name, facts in report["servers"].items():
            lines += [f"{name}: down for {caller}, {why}" for caller, why in facts.get("down_for", {}).items()]
        return Result.of_text("\n".join([*lines, *report["problems"]]) or "The hub has no servers.", report)
