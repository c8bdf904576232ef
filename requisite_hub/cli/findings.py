"""What `check` finds in a hub whose servers have been tried."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

from requisite_hub._runtime.codec import Json
from requisite_hub._runtime.redaction import redact
from requisite_hub.agents.agent import Agent
from requisite_hub.cli.capability_findings import capability_findings
from requisite_hub.cli.common import OTHER_HOST_NAMES
from requisite_hub.cli.host_findings import HostView, host_findings, tokens_of
from requisite_hub.config.hosts import HOSTS
from requisite_hub.config.section import Where
from requisite_hub.config.settings import NAME
from requisite_hub.config.variables import Unset, expand
from requisite_hub.core.context import CallContext
from requisite_hub.core.patterns import Patterns
from requisite_hub.core.runs import Runnable
from requisite_hub.errors import HubError, did_you_mean
from requisite_hub.hub.engine import HubEngine
from requisite_hub.namespace.diagnosis import is_unannotated, some
from requisite_hub.namespace.sources import Source


@dataclass(frozen=True)
class Finding:
    level: Literal["fault", "advice"]
    message: str
    """One line: where, what, and the fix."""


class Examination:
    """It reads the hub's live parts, so it runs on the hub's loop."""

    def __init__(self, engine: HubEngine, context: CallContext, status: Json) -> None:
        self._engine, self._context, self._status = engine, context, status
        self._config, self._table = engine.config, engine.namespace.table(context)
        self._entries = list(engine.guard.view(context).entries.values())

    def servers(self) -> list[Json]:
        """Each with the published tools that it defines, and about how many tokens a host spends on those."""
        defined: dict[str, list[Json]] = {name: [] for name in self._status["servers"]}
        for entry in self._entries:
            if (server := next((s.server for s in entry.sources if s.definition), None)) and server.name in defined:
                defined[server.name].append(entry.definition)
        return [
            {"name": name, "state": facts["state"], "tools": facts["tools"], "tokens": tokens_of(defined[name])}
            for name, facts in self._status["servers"].items()
        ]

    async def findings(self, views: list[HostView]) -> list[Finding]:
        found = [Finding("fault", redact(problem)) for problem in self._status["problems"]]
        found += [*self._servers(), *self._variables()]
        found += [*self._runnables(), *self._names(), *self._settings()]
        found += [Finding(level, redact(line)) for view in views for level, line in host_findings(self._engine, view)]
        for level, where, message in await capability_findings(self._engine, self._context):
            found.append(self._at(where, message, level) if where else Finding(level, message))
        return sorted(dict.fromkeys(found), key=lambda finding: finding.level != "fault")

    def _at(self, where: Where, message: str, level: Literal["fault", "advice"] = "fault") -> Finding:
        document = self._config.document
        written = document and document.get(*where[:2]) is not None
        line = str(self._config.error(where, message)) if written else f"{where[1]}: {message}"
        return Finding(level, redact(" ".join(line.splitlines())))

    def _servers(self) -> Iterator[Finding]:
        for name, facts in self._status["servers"].items():
            where, server = ("mcpServers", name), self._engine.pool.servers.get(name)
            if facts["state"] == "down":
                problem = facts["problem"].rstrip(".")
                if "caller." in problem and "is not set" in problem:
                    yield self._at(where, "it was not tried, as it needs a caller's own secrets.", "advice")
                else:
                    yield self._at(
                        where, f"{problem}." if ". " in problem else f"{problem}. See: requisite-hub logs {name}"
                    )
            elif facts["state"] == "starting":
                yield self._at(where, f"it has not answered yet. See: requisite-hub logs {name}")
            elif server and (catalog := server.catalog(self._context)):
                yield from self._patterns(name, [tool["name"] for tool in catalog.tools])

    def _patterns(self, name: str, tools: list[str]) -> Iterator[Finding]:
        server = self._engine.pool.servers[name]
        spellings = [spelling for tool in tools for spelling in server.names_of(tool)]
        for key in ("allow", "deny", "read_only", "mutating", "dangerous"):
            for pattern in getattr(server.settings, key) or ():
                if not Patterns([pattern]).match(*spellings):
                    hint = did_you_mean(pattern, tools) or " Correct or remove it."
                    yield self._at(("mcpServers", name, key), f"'{pattern}' matches no tool.{hint}", "advice")

    def _variables(self) -> Iterator[Finding]:
        settings = self._config.settings
        used: dict[Where, Any] = {(key, key): getattr(settings, key) for key in ("store", "secret")}
        used |= {
            ("auth", "tokens", name): token.model_dump()
            for name, token in (settings.auth.tokens if settings.auth else {}).items()
        }
        for where, value in used.items():
            try:
                expand(value, self._config.variables)
            except Unset as error:
                yield self._at(where, str(error))

    def _runnables(self) -> Iterator[Finding]:
        runner = self._engine.runner
        for kind in ("agent", "workflow"):
            for name, runnable in runner.runnables(kind).items():
                where = f"{kind}s", name
                try:
                    yield from self._reach(where, runnable)
                    if isinstance(runnable, Agent):
                        problems = self._engine.shared.providers.problems(
                            runnable.model, runnable.provider, temperature=runnable.temperature, effort=runnable.effort
                        )
                        yield from (self._at((*where, "model"), problem) for problem in problems)
                except HubError as error:
                    yield self._at(where, str(error))

    def _reach(self, where: Where, runnable: Runnable) -> Iterator[Finding]:
        unannotated: list[Source] = []
        for wanted in runnable.scope(self._engine.runner).requires:
            entries = self._table.matching(wanted)
            unannotated += [source for entry in entries for source in entry.sources if is_unannotated(source)]
            if not entries and wanted not in (*self._table.sources_of, *self._status["servers"]):
                builtin = self._engine.pool.builtin(wanted)
                known = [entry.capability for entry in self._table.entries.values()]
                hint = builtin.state(self._context)[1] if builtin else did_you_mean(wanted, known).strip()
                fix = hint or "Add a server or declare a capability of that name."
                yield self._at((*where, "requires"), f"nothing supplies '{wanted}'. {fix}")
        if labels := [source.label for source in unannotated]:
            message = (
                f"it may call {some(labels)} without approval, and nothing says what they do. "
                "List them under their server's read_only, mutating or dangerous."
            )
            yield self._at(where, message, "advice")

    def _names(self) -> Iterator[Finding]:
        for entry in self._entries:
            if not NAME.fullmatch(entry.name) and (server := entry.sources[0].server):
                fix = "Remove prefix: false, or deny the tool."
                message = f"some hosts refuse the name '{entry.name}', as it is not 1 to 40 of A-Z a-z 0-9 _ -. {fix}"
                yield self._at(("mcpServers", server.name), message)

    def _settings(self) -> Iterator[Finding]:
        """Yields what the config asks for that does less, or more, than its writer may think."""
        settings = self._config.settings
        for name, workflow in settings.workflows.items():
            if workflow.schedule:
                message = "it fires only while a hub is serving. Keep `requisite-hub serve --http` running."
                yield self._at(("workflows", name, "schedule"), message, "advice")
        enabled = {name: server for name, server in settings.servers.items() if not server.disabled}
        for name, server in enabled.items():
            if server.builtin == "shell" and server.options.get("sandbox") is False:
                message = "commands run with all of your rights, and can read the hub's secrets. Remove this key."
                yield self._at(("mcpServers", name, "sandbox"), message, "advice")
            for host in (label.partition(":")[0] for label in server.hosts or ()):
                if host not in (*HOSTS, *OTHER_HOST_NAMES):
                    message = f"`install` knows no host '{host}'.{did_you_mean(host, HOSTS)}"
                    yield self._at(("mcpServers", name, "hosts"), message, "advice")
        apart = [
            name for name, server in enabled.items() if server.command and "isolation" not in server.model_fields_set
        ]
        if apart and settings.auth:
            yield Finding(
                "advice",
                f"Over HTTP, each session starts its own process of {some(apart)}. "
                "If your clients open a session for each call, set isolation: caller on those servers.",
            )
