"""Carries a host's saved rules over to the names that tools have behind the hub."""

from collections.abc import Iterable
from pathlib import Path

from requisite_hub._runtime.codec import Json
from requisite_hub.cli.installing.saved_rules import Rule, claude_name, rules_for
from requisite_hub.config.document import ConfigDocument
from requisite_hub.config.host_entries import HostEntry, HostReader
from requisite_hub.config.hosts import CLAUDE_CODE, CODEX, KnownHost
from requisite_hub.config.section import as_list
from requisite_hub.config.settings import Settings
from requisite_hub.namespace import names


def _is_pattern(tool: str) -> bool:
    return any(mark in tool for mark in "*?[")


class Rules:
    def __init__(self, reader: HostReader, host: KnownHost, project: Path | None, hub: str) -> None:
        self._host, self._hub = host, hub
        user = reader.document(host.file()) if host is CLAUDE_CODE else None
        known: Json = (user.get("projects") if user else None) or {}
        self._projects = {path: saved for path, saved in known.items() if project in (None, Path(path))}
        self._own = {*host.rule_files(), *(host.rule_files(project) if project else ())}
        """Files whose rules hold wherever the server does. Their deny rules go into the hub's config as well."""
        folders = [project] if project else [Path.cwd(), *map(Path, self._projects)]
        paths = dict.fromkeys([*host.rule_files(), *(path for folder in folders for path in host.rule_files(folder))])
        self._documents: list[ConfigDocument] = [document for path in paths if (document := reader.document(path))]

    def of(self, entry: HostEntry) -> list[Rule]:
        """Rules for every server at once cover the hub as they stand."""
        found = []
        for document in self._documents:
            general = {rule.written for rule in rules_for(self._hub, document) if rule.tool == "*"}
            found += [rule for rule in rules_for(entry.name, document) if rule.written not in general]
        return found

    def obstacle(self, entry: HostEntry, twin: str | None, settings: Settings) -> str | None:
        """A restriction that would no longer hold behind the hub."""
        sources = [source for found in settings.capabilities.values() for source in found.sources or ()]
        renamed = any(source.split([twin or entry.name]) for source in sources)
        for rule in self.of(entry):
            in_hub = rule.effect == "deny" and rule.document.path in self._own
            if rule.effect != "allow" and not in_hub and (_is_pattern(rule.tool) or renamed):
                return (
                    f"the {rule.effect} rule {rule.written} in {rule.document.path} has no exact equal behind the hub"
                )
        for document in self._documents:
            if claude_name(entry.name) in str(document.get("hooks")):
                return f"a hook in {document.path} matches its tools by name"
        for path, saved in self._projects.items():
            lists = (saved.get(key) for key in ("disabledMcpServers", "disabledMcpjsonServers"))
            if any(entry.name in as_list(disabled) for disabled in lists):
                return f"it is switched off for {path}"
        if self._host is CODEX:
            mode = entry.document.get(*entry.where, "default_tools_approval_mode")
            if mode not in (None, "auto", "approve") or (renamed and self.codex_tools(entry, entry.name, settings)):
                return "its approval mode has no exact equal behind the hub"
        return None

    def renamed(self, rule: Rule, server: str, settings: Settings) -> str | None:
        """None if the new rule would cover more than the old one."""
        if not _is_pattern(rule.tool):
            return rule.form.format(server=self._hub, tool=_published(server, rule.tool, settings))
        start = f"{names.clean(server)}_"
        others: Iterable[str] = (*settings.servers, *settings.capabilities, *settings.agents, *settings.workflows)
        shared = any(f"{names.clean(name)}_".startswith(start) for name in (*others, "hub") if name != server)
        if shared or not settings.servers[server].prefix:
            return None
        return rule.form.format(server=self._hub, tool=start + rule.tool.removeprefix(start))

    def codex_tools(self, entry: HostEntry, server: str, settings: Settings) -> Json:
        """Codex keeps a tool's approval mode inside its server's entry."""
        tools = entry.document.get(*entry.where, "tools") if self._host is CODEX else None
        return {_published(server, tool, settings): saved for tool, saved in dict(tools or {}).items()}


def _published(server: str, tool: str, settings: Settings) -> str:
    bare = server in settings.servers and not settings.servers[server].prefix
    return tool if bare else names.published_name(server, tool)
