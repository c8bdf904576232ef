"""Starts servers as a host's hub would, which saves their catalogs, and sees what the hub makes of their tools."""

import asyncio
import contextlib
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from pathlib import Path

from requisite_hub._runtime import portal
from requisite_hub._runtime.codec import Json
from requisite_hub.config.hosts import KnownHost
from requisite_hub.config.loading import Config
from requisite_hub.core.context import CallContext, Host
from requisite_hub.core.profiles import EVERYTHING, Profile
from requisite_hub.core.tools import Permission
from requisite_hub.hub.engine import HubEngine
from requisite_hub.hub.hub import Hub
from requisite_hub.policy.consent import demands_a_person
from requisite_hub.serving.instructions import instructions_for
from requisite_hub.upstream.server import Server


@dataclass
class TriedServer:
    problem: str | None = None
    needs_sign_in: bool = False
    tools: dict[str, str] = field(default_factory=dict)
    """The name in the hub of each tool."""
    capabilities: list[tuple[str, str]] = field(default_factory=list)
    """Each tool that has a further name as the source of a capability, with that name."""
    held_back: list[str] = field(default_factory=list)
    """The tools that its `allow` and `deny` leave out."""
    notices: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class PublishedTool:
    servers: tuple[str, ...]
    label: str
    """What a profile's patterns may call it, such as `git.git_status`."""
    asked_about: tuple[tuple[str, str], ...]
    """Each server and source's label for which the hub asks a person, when the call comes through a stand-in."""
    shown: bool
    """Whether the profile lets the host have it."""


@dataclass
class Trial:
    servers: dict[str, TriedServer]
    published: dict[str, PublishedTool]
    profile: Profile
    cut_instructions: tuple[str, ...]


class _StandInHost(Host):
    """Servers list some tools only for a client that can answer their questions."""

    def __init__(self, host: KnownHost, folder: Path) -> None:
        self.capabilities = {name: {} for name in host.capabilities}
        self._folder = folder

    async def ask(self, method: str, params: Json | None) -> Json:
        if method != "roots/list":
            raise self.cannot(method)
        return {"roots": [{"uri": self._folder.as_uri()}]}


def try_servers(
    config: Config,
    names: Collection[str],
    *,
    host: KnownHost | None = None,
    folder: Path | None = None,
    profile: str | None = None,
    known: Collection[str] = (),
) -> Trial:
    """Starts the named servers and stops them again. Those in `known` are only looked up, if their catalog is saved."""
    asleep = {name: server.model_copy(update={"lazy": True}) for name, server in config.settings.servers.items()}
    config = replace(config, settings=config.settings.model_copy(update={"servers": asleep}))
    folder = folder or Path.cwd()
    with contextlib.chdir(folder), contextlib.closing(Hub(config, profile=profile)) as hub:
        stand_in = _StandInHost(host, folder) if host else None
        return portal.run(_try(hub.engine, hub.binding.context(), stand_in, names, known))


async def _try(
    engine: HubEngine, context: CallContext, host: Host | None, names: Collection[str], known: Collection[str]
) -> Trial:
    if host:
        engine.meet(host)
    await engine.start()
    servers = [engine.pool.servers[name] for name in names]
    untried = [server for server in servers if server.name not in known or server.catalog(context) is None]
    await asyncio.gather(*(server.try_start(context) for server in untried))
    await engine.namespace.wait_for_catalogs(context)

    shown = engine.guard.view(context).entries
    published = {}
    names_of: dict[str, list[str]] = {}
    for name, entry in engine.guard.view(context.but(profile=EVERYTHING)).entries.items():
        published[name] = PublishedTool(
            servers=tuple(source.server.name for source in entry.sources if source.server),
            label=name if entry.declared else entry.sources[0].label,
            asked_about=tuple(
                (source.server.name, source.label)
                for source in entry.sources
                if source.server and (entry.permission is Permission.DANGEROUS or demands_a_person(source))
            ),
            shown=name in shown,
        )
        for source in entry.sources:
            known_as = names_of.setdefault(source.label, [])
            known_as.insert(len(known_as) if entry.declared else 0, name)
    tried = {server.name: _outcome(server, names_of, context) for server in servers}
    return Trial(tried, published, context.profile, instructions_for(engine.guard, context).past_cap)


def _outcome(server: Server, names_of: dict[str, list[str]], context: CallContext) -> TriedServer:
    state, problem = server.state(context)
    catalog = server.catalog(context)
    if server.needs_sign_in(context):
        return TriedServer(problem or "it needs a sign-in", needs_sign_in=True)
    if catalog is None or state == "down":
        return TriedServer(problem or "it did not answer")
    tried = TriedServer(notices=server.notices(context))
    for tool in (tool["name"] for tool in catalog.tools):
        if not server.permits(tool):
            tried.held_back.append(tool)
        elif names := names_of.get(f"{server.name}.{tool}"):
            tried.tools[tool] = names[0]
            tried.capabilities += [(tool, name) for name in names[1:]]
        else:
            tried.problem = f"the hub would not publish its tool {tool}, whose name is taken or which is withheld"
    return tried
