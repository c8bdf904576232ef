"""One attempt at an installation: the changes that would move a given set of servers, and what stands in their way."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from requisite_hub.cli.installing.changes import FileChanges
from requisite_hub.cli.installing.copying import Copier
from requisite_hub.cli.installing.editing import REMOVE
from requisite_hub.cli.installing.hub_entry import hub_entry, option_of
from requisite_hub.cli.installing.receipts import Receipt
from requisite_hub.cli.installing.rules import carrying, stand_ins
from requisite_hub.cli.installing.rules.carrying import Inexact, Move
from requisite_hub.cli.installing.rules.files import RuleFiles
from requisite_hub.cli.installing.rules.model import RuleList
from requisite_hub.cli.installing.scopes import HostFiles, HostScope
from requisite_hub.cli.installing.trial import Trial, try_servers
from requisite_hub.config import hosts
from requisite_hub.config.access import no_profile
from requisite_hub.config.host_entries import HostEntry
from requisite_hub.config.host_rules import texts
from requisite_hub.config.loading import Config
from requisite_hub.config.section import as_list
from requisite_hub.config.settings import OWN_TOOLS
from requisite_hub.core.patterns import Patterns
from requisite_hub.errors import ConfigError, HubError

_SIGN_IN = (
    "the hub is not signed in to it. To move it, run `requisite-hub add {0} --url ADDRESS --for {1}` "
    "and `requisite-hub login {0}`, and then install again"
)


@dataclass(eq=False)
class Candidate:
    """A host's server that may move."""

    scope: HostScope
    entry: HostEntry
    stays: str | None = None
    """Why it stays in its host."""
    name: str = ""
    """Its name in the hub."""
    tried: bool = False


class Plan:
    def __init__(self, files: HostFiles, config_path: Path, profile: str | None, moving: list[Candidate]) -> None:
        self._files = files
        self._host = files.host
        self._config_path = config_path
        self._profile = profile
        self.moving = moving
        self.changes = FileChanges()
        self.receipt = Receipt()
        self.trials: dict[HostScope, Trial] = {}
        self._config: tuple[str, Config] | None = None
        if not config_path.exists():
            self.changes.write(config_path, "# The hub's config. After a change, run: requisite-hub check\n")
        self._copier = Copier(self.changes, config_path)
        profiles = self.config().settings.profiles
        if profile and profile not in profiles:
            raise ConfigError(f"{config_path}: {no_profile(profile, profiles)}")

    def config(self) -> Config:
        """Returns the hub's config as it will be."""
        text = self.changes.text(self._config_path)
        if self._config is None or self._config[0] != text:
            self._config = text, self._copier.config()
        return self._config[1]

    def twin(self, candidate: Candidate) -> str | None:
        """Returns the name under which the host gets this server from the hub as well."""
        name = self._copier.twin(candidate.entry, self._label(candidate.scope))
        server = self.config().settings.for_host(self.labels(candidate.scope)).servers.get(name or "")
        return name if server and not server.disabled else None

    def make(self) -> bool:
        """Returns whether all of `moving` can move. If not, those that cannot have been given their reason."""
        for step in (self._copy_servers, self._try_servers, self._change_host):
            step()
            if any(candidate.stays for candidate in self.moving):
                return False
        return True

    def _label(self, scope: HostScope) -> str:
        """Returns what a server's `hosts` key calls this scope. A project's own config may move with it."""
        if scope.folder is None:
            return self._host.name
        is_beside = not scope.is_local and scope.folder == self._config_path.parent
        return f"{self._host.name}:{'.' if is_beside else scope.folder}"

    def labels(self, scope: HostScope) -> str:
        """Returns the labels of the servers that the hub's entry in this scope gives its host."""
        return f"{self._host.name};{self._label(scope)}" if scope.is_local else self._label(scope)

    def _in(self, scope: HostScope) -> list[Candidate]:
        return [candidate for candidate in self.moving if candidate.scope is scope]

    def _scopes(self) -> list[HostScope]:
        """Returns the scopes that get an entry for the hub."""
        files = self._files
        return [scope for scope in files.scopes if scope is files.main or self._in(scope) or files.hub_entry(scope)]

    def _copy_servers(self) -> None:
        for scope in self._scopes():
            # Two entries of one host are two servers, however alike they look.
            taken = {candidate.name for candidate in self._in(self._files.main)} if scope.is_local else set()
            for candidate in self._in(scope):
                candidate.name = self._copier.copy(self._as_it_ran(candidate), self._label(scope), taken)
                taken.add(candidate.name)
        servers = self.config().settings.servers
        for candidate in self.moving:
            if servers[candidate.name].disabled:
                candidate.stays = "the hub's config has it disabled"

    def _as_it_ran(self, candidate: Candidate) -> HostEntry:
        """Returns its entry with what the host gave it unasked."""
        host, entry, folder = self._host, candidate.entry, candidate.scope.folder
        settings = dict(entry.settings)
        if host.passes_environment and "command" in settings:
            settings["inherit_env"] = True
        if host.timeout:
            chosen = os.environ.get("MCP_TOOL_TIMEOUT", "") if host is hosts.CLAUDE_CODE else ""
            settings.setdefault("timeout", int(chosen) / 1000 if chosen.isdigit() and int(chosen) else host.timeout)
        if not (candidate.scope.is_local and folder):
            return replace(entry, settings=settings)
        words = [settings.get("command", ""), *settings.get("args", ())]
        if any(word and not os.path.isabs(word) and os.path.exists(folder / word) for word in words):  # noqa: PTH110, PTH117
            settings.setdefault("cwd", str(folder))  # So that `check` finds its files from any folder.
        return replace(entry, settings=settings, origin=folder.name or host.name)

    def _try_servers(self) -> None:
        config = self.config()
        profile = config.settings.profiles.get(self._profile or "")
        for scope in self._scopes():
            candidates = self._in(scope)
            if scope.folder and not scope.folder.is_dir():
                continue
            if not (candidates or (profile and (profile.search or profile.code))):
                continue
            trial = self.trials[scope] = try_servers(
                replace(config, settings=config.settings.for_host(self.labels(scope))),
                [candidate.name for candidate in candidates],
                host=self._host,
                folder=scope.folder,
                profile=self._profile,
                known=[candidate.name for candidate in candidates if candidate.tried],
            )
            for candidate in candidates:
                candidate.tried = True
                candidate.stays = self._fault_in_trial(candidate, trial)

    def _fault_in_trial(self, candidate: Candidate, trial: Trial) -> str | None:
        tried = trial.servers[candidate.name]
        if tried.needs_sign_in:
            return _SIGN_IN.format(candidate.name, self._host.name)
        if tried.problem:
            return f"it did not work behind the hub: {tried.problem}"
        # The hub's patterns also match a tool's name with the server's before it, which a host's never did.
        server = self.config().settings.servers[candidate.name]
        allow, deny = Patterns(["*"] if server.allow is None else server.allow), Patterns(server.deny)
        for tool in (*tried.tools, *tried.held_back):
            if (allow.match(tool) and not deny.match(tool)) != (tool in tried.tools):
                return f"its list of allowed and denied tools would treat {tool} differently behind the hub"
        if tried.tools and not any(trial.published[name].shown for name in tried.tools.values()):
            return f"profile '{self._profile}' allows none of its tools"
        return None

    def _change_host(self) -> None:
        files, changes = self._files, self.changes
        for candidate in self.moving:  # Trying the servers takes a while, in which the host may write to its file.
            if changes.document(files.path).get(*candidate.entry.where) != files.document.get(*candidate.entry.where):
                raise HubError(f"{files.path} has changed meanwhile, so nothing was written. Try again.")
        rule_files = RuleFiles(changes, self.receipt, files.hub, files.folders)
        before = carrying.read_rules(self._host, rule_files, files.folders) if self.trials else []
        for scope in self._scopes():
            self._write_hub_entry(scope)
        allowed = texts(files.document.get("mcp", "allowed")) if self._host is hosts.GEMINI else []
        if allowed and files.hub not in allowed and "*" not in allowed:
            rule_files.append(files.path, ("mcp", "allowed"), files.hub)
            changes.notes.append("The hub joins mcp.allowed, so Gemini CLI runs any of its tools without asking.")
        if not self.trials:
            return
        lists = carrying.read_rules(self._host, rule_files, files.folders)
        published = {name for trial in self.trials.values() for name in trial.published}
        for candidate, move in self._moves():
            try:
                for rules in lists:
                    if rules.holds_in(move.folder):
                        carrying.carry(rules, move, files.hub, published)
            except Inexact as error:
                candidate.stays = str(error)
        for candidate in self.moving:
            changes.put(files.path, candidate.entry.where, REMOVE)
            self.receipt.note_moved(candidate.entry.where)
        after = carrying.read_rules(self._host, rule_files, files.folders)
        for candidate, move in self._moves():
            try:
                carrying.prove(before, after, move, files.hub)
            except Inexact as error:
                candidate.stays = candidate.stays or str(error)
        for scope, trial in self.trials.items():
            if stand_ins.stand_ins(trial.profile):
                self._take_over_rules(scope, trial, after)

    def _moves(self) -> Iterator[tuple[Candidate, Move]]:
        servers = self.config().settings.servers
        for candidate in self.moving:
            server = servers[candidate.name]
            tried = self.trials[candidate.scope].servers[candidate.name]
            move = Move(
                old=candidate.entry.name,
                new=candidate.name,
                tools=tried.tools,
                capabilities=tried.capabilities,
                prefixed=server.prefix,
                denied=server.deny,
                folder=candidate.scope.folder,
            )
            yield candidate, move

    def _write_hub_entry(self, scope: HostScope) -> None:
        files = self._files
        before = files.hub_entry(scope)
        model = before or files.hub_entry(files.main)
        entry = hub_entry(self._host, self.config(), self._profile, self.labels(scope), self._copier.saved(), model)
        if not before:
            self.changes.put(files.path, (*scope.where, files.hub), entry)
            return
        for key, value in entry.items():
            if before.get(key) != value:
                self.changes.put(files.path, (*scope.where, files.hub, key), value)

    def _take_over_rules(self, scope: HostScope, trial: Trial, lists: list[RuleList]) -> None:
        tools = {name: tool for name, tool in trial.published.items() if tool.shown and name not in OWN_TOOLS}
        duties = stand_ins.duties(self._host, lists, self._files.hub, tools, trial.profile, scope.folder)
        moved = {candidate.name: candidate for candidate in self.moving}
        before = self._files.hub_entry(scope)
        for name, reason in duties.impossible.items():
            owners = [moved[server] for server in tools[name].servers if server in moved]
            for candidate in owners:
                candidate.stays = candidate.stays or reason
            if not owners and before and option_of(before, "--profile") != self._profile:
                raise ConfigError(
                    f"Profile '{self._profile}' cannot be used for {name}: {reason}. Nothing was changed."
                )
        for key, names in (("approve", duties.approve), ("deny", duties.deny)):
            held = getattr(trial.profile, key)
            labels = [tools[name].label for name in tools if name in names and not held.match(name, tools[name].label)]
            self._copier.add_to(("profiles", self._profile or "", key), _shortened(labels, trial))
        if "elicitation" not in self._host.capabilities and trial.profile.search:
            self._keep_listed(source for name in tools if name not in duties.deny for source in tools[name].asked_about)

    def _keep_listed(self, sources: Iterable[tuple[str, str]]) -> None:
        """`hub_call` must ask before a destructive call. A host that it cannot ask calls those tools by their names."""
        servers = self.config().settings.servers
        missing: dict[str, list[str]] = {}
        for server, label in sources:
            listed = servers[server].always_load
            if listed is not True and label not in (listed or ()):
                missing.setdefault(server, []).append(label)
        for server, labels in missing.items():
            listed = as_list(servers[server].always_load or None)
            self.changes.put(self._config_path, (*self._copier.place_of(server), "always_load"), [*listed, *labels])
            self.changes.notes.append(
                f"{self._host.title} takes no questions from the hub, so the destructive tools of '{server}' stay in "
                f"its list, where its own rules decide about them: {', '.join(labels)}."
            )


def _shortened(labels: list[str], trial: Trial) -> list[str]:
    """Where all of a server's tools are meant, so are those that it adds later."""
    others = {tool.label.partition(".")[0] for tool in trial.published.values() if tool.label not in labels}
    shortened = []
    for label in labels:
        server, dot, _ = label.partition(".")
        shortened.append(f"{server}.*" if dot and server not in others else label)
    return list(dict.fromkeys(shortened))
