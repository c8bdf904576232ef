"""Works out the changes that put the hub into a host, says what they mean, and makes them."""

from collections.abc import Iterator
from pathlib import Path

from requisite_hub._runtime import files
from requisite_hub.cli.installing import receipts
from requisite_hub.cli.installing.hub_entry import environment_key, option_of
from requisite_hub.cli.installing.installed import installed_hubs
from requisite_hub.cli.installing.plan import Candidate, Plan
from requisite_hub.cli.installing.rules.stand_ins import stand_ins
from requisite_hub.cli.installing.scopes import HostFiles
from requisite_hub.config import hosts
from requisite_hub.config.hosts import HOST_VARIABLE, KnownHost
from requisite_hub.config.loading import find_config
from requisite_hub.errors import ConfigError
from requisite_hub.namespace.names import full_name

_UNSEEN_SWITCHES = (hosts.CLAUDE_DESKTOP, hosts.CURSOR, hosts.VSCODE)


class Installation:
    def __init__(self, host: KnownHost, project: Path | None, config: str | None, profile: str | None) -> None:
        """Without a config or a profile, a hub that is installed keeps its own."""
        self._host = host
        self._files = HostFiles(host, project)
        self._before = self._files.hub_entry(self._files.main)
        usual = project / "hub.yaml" if project else find_config(None) or files.config_folder() / "hub.yaml"
        self.config_path = Path(config or option_of(self._before, "--config") or usual).expanduser().absolute()
        if self.config_path.resolve() == self._files.path.resolve():
            raise ConfigError(f"{self.config_path} is {host.title}'s own file. Give the hub a config of its own.")
        self._profile = profile or option_of(self._before, "--profile")
        self.candidates = [Candidate(scope, entry) for scope in self._files.scopes for entry in scope.entries]
        self._kept: set[Path] = set()
        """The changed files that `uninstall` leaves as they are."""

    def plan(self, *, move: bool) -> Plan:
        """Starts the host's servers, and returns the changes that move all those which can move exactly."""
        candidates = self.candidates if move else []
        for candidate in candidates:
            candidate.stays = self._files.obstacle(candidate.scope, candidate.entry)
        while True:  # Each server that stays may free a name, or a pattern, for the others.
            moving = [candidate for candidate in candidates if not candidate.stays]
            plan = Plan(self._files, self.config_path, self._profile, moving)
            if plan.make():
                break
        self._kept = {self.config_path, *(self.config_path.with_name(name) for name in (".env", ".gitignore"))}
        if plan.moving:
            self._label_other_hosts(plan)
        plan.changes.document(self._files.path)  # Never write what cannot be read back.
        plan.changes.notes[:0] = [*self._about_moved(plan), *self._about_staying(plan), *self._about_the_hub(plan)]
        return plan

    def _label_other_hosts(self, plan: Plan) -> None:
        """An entry that does not say whose it is gets every server, which would include this host's."""
        for other in installed_hubs(self.config_path):
            if other.host is not self._host and not other.labels:
                where = *other.where, environment_key(other.host), HOST_VARIABLE
                plan.changes.put(other.path, where, other.host.name)
                self._kept.add(other.path)

    def _about_moved(self, plan: Plan) -> Iterator[str]:
        for candidate in plan.moving:
            trial = plan.trials[candidate.scope]
            name, tried = candidate.name, trial.servers[candidate.name]
            renamed = f" as '{name}'" if name != candidate.entry.name else ""
            yield f"{_title(candidate)} moves{renamed}, with {len(tried.tools)} tool{'s' * (len(tried.tools) != 1)}."
            for old, new in tried.tools.items():
                if not trial.published[new].shown:
                    yield f"  Profile '{self._profile}' leaves out {old}."
                elif new != full_name(name, old):
                    yield f"  {old} becomes {new}."
            yield from (f"  {notice}" for notice in tried.notices)
            if "url" in candidate.entry.settings and "headers" not in candidate.entry.settings:
                yield f"  It answers without a sign-in. If you had signed in to it, run: requisite-hub login {name}"
            if self._host is hosts.CLAUDE_CODE and name in trial.cut_instructions:
                yield "  Its instructions now share Claude Code's limit with the others, so their end is cut off."

    def _about_staying(self, plan: Plan) -> Iterator[str]:
        for candidate in self.candidates:
            if candidate.stays:
                twin = None if candidate.entry.problem else plan.twin(candidate)
                also = f" The hub has the same server as '{twin}', where that does not apply." if twin else ""
                yield f"{_title(candidate)} stays in {self._host.title}: {candidate.stays.rstrip('.')}.{also}"

    def _about_the_hub(self, plan: Plan) -> Iterator[str]:
        title = self._host.title
        earlier = option_of(self._before, "--config")
        if earlier and Path(earlier) != self.config_path:
            yield (
                f"{title} will no longer get what is in {earlier}, such as servers that were moved there. "
                "To move those as well, run uninstall first."
            )
        if not earlier or Path(earlier) != self.config_path:
            moved = {candidate.name for candidate in plan.moving}
            servers = plan.config().settings.for_host(plan.labels(self._files.main)).servers
            if gained := [name for name, server in servers.items() if not server.disabled and name not in moved]:
                yield f"{title} also gets the servers that the config already has for it: {', '.join(gained)}."
        trial = plan.trials.get(self._files.main)
        if plan.moving and trial and (callers := stand_ins(trial.profile)):
            yield f"{title} decides about {' and '.join(callers)} by its own rules. Allow them if it asks too often."
        if plan.moving and self._host in _UNSEEN_SWITCHES:
            yield (
                "Tools get new names, and switches set inside the application cannot be read from here. If one of "
                "them blocks a tool, add it to its server's deny list in the hub's config."
            )

    def apply(self, plan: Plan) -> list[Path]:
        """Returns the backups. The receipt is saved first: undoing what was never done is harmless."""
        path, changes = self._files.path, plan.changes
        backups = receipts.back_up(changes)
        earlier = receipts.load(path)
        for changed in set(changes.paths) - self._kept:
            backup = str(backups[changed]) if changed in backups else None
            plan.receipt.files[str(changed)] = backup, receipts.digest(changes.after[changed])
        receipts.save(path, [*earlier, plan.receipt])
        try:
            changes.apply()
        except BaseException:
            receipts.save(path, earlier)
            raise
        return list(backups.values())


def _title(candidate: Candidate) -> str:
    folder = f" of {candidate.scope.folder}" if candidate.scope.is_local else ""
    return f"'{candidate.entry.name}'{folder}"
