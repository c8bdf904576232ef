"""The whole config file."""

import re
from typing import Any, ClassVar, Self

from pydantic import Field, model_validator

from requisite_hub.config.access import AccessKeys
from requisite_hub.config.agents import AgentKeys
from requisite_hub.config.capabilities import AUTO, BUILTIN, CapabilitySettings
from requisite_hub.config.knowledge import KnowledgeKeys
from requisite_hub.config.limits import Limits
from requisite_hub.config.observing import ObservingKeys
from requisite_hub.config.providers import ModelKeys
from requisite_hub.config.runs import RunKeys
from requisite_hub.config.section import EMPTY_ALLOW, Fault, Names, Text
from requisite_hub.config.servers import WAYS_IN, ServerSettings
from requisite_hub.config.workflows import WorkflowKeys
from requisite_hub.errors import did_you_mean

NAME = re.compile(r"[A-Za-z0-9_-]{1,40}")
OWN_TOOLS = frozenset({"hub_status", "hub_run", "hub_search", "hub_read", "hub_call", "hub_code"})


def name_fault(name: str) -> str | None:
    """Why a capability, agent or workflow cannot be published under this name."""
    if name in OWN_TOOLS:
        return f"'{name}' is one of the hub's own tools. Choose another name."
    return None if NAME.fullmatch(name) else f"hosts would refuse the name '{name}'. Use 1 to 40 of A-Z a-z 0-9 _ -."


class Settings(ModelKeys, AgentKeys, WorkflowKeys, RunKeys, KnowledgeKeys, AccessKeys, ObservingKeys):
    tolerant: ClassVar[bool] = True

    name: Text | None = None
    """Replicas that share a name share runs and memory. Default: the config's path."""
    imports: Names = Field(default=[], alias="import")
    """Hosts, or paths of their files, whose servers are read in place."""
    modules: Names = []
    """Python files, each with a setup(hub)."""
    servers: dict[str, ServerSettings] = Field(default={}, alias="mcpServers")
    capabilities: dict[str, CapabilitySettings] = {}
    limits: Limits = Limits()
    registry: Text | None = None
    """The address of the MCP registry for `search` and `add --from`. Default: the official one."""

    def for_host(self, labels: str | None) -> Self:
        """Returns the settings with the servers disabled that are kept for other hosts than this one."""
        if not labels:
            return self
        servers = dict(self.servers)
        for name, server in self.servers.items():
            if server.hosts is not None and set(server.hosts).isdisjoint(labels.split(";")):
                servers[name] = server.model_copy(update={"disabled": True})
        return self.model_copy(update={"servers": servers})

    def entries_of(self, name: str) -> dict[str, Any]:
        """Returns what is written of an agent or workflow and of its members, by section."""
        kept: dict[str, Any] = {"agents": {}, "workflows": {}}
        wanted = [name]
        while wanted:
            name = wanted.pop()
            for section, entries in kept.items():
                entry = getattr(self, section).get(name)
                if entry and name not in entries:
                    entries[name] = entry.model_dump(mode="json", by_alias=True, exclude_unset=True)
                    if section == "workflows":
                        wanted += [member for _, member in entry.members()]
        return kept

    @classmethod
    def takes(cls, key: str, data: dict[str, Any]) -> bool:
        return key in ("$schema", "inputs", "preferences", "projects") or key.startswith("x-")

    @model_validator(mode="before")
    @classmethod
    def _nothing_lost(cls, data: Any) -> Any:
        """Slips that would otherwise pass for another host's key or for an empty section."""
        if not isinstance(data, dict):
            return data
        if "mcpServers" in data and data.get("servers"):
            raise Fault("the file also has mcpServers. Put all servers under that.", "servers")
        section = "mcpServers" if "mcpServers" in data else "servers"
        for key, value in data.items():
            is_server = isinstance(value, dict) and not value.keys().isdisjoint(WAYS_IN)
            if is_server and key not in (*cls.model_fields, "mcpServers") and not cls.takes(key, data):
                raise Fault("this looks like a server. Put it under mcpServers.", key)
        for name, server in servers.items() if isinstance(servers := data.get(section), dict) else ():
            if isinstance(server, dict) and server.get("allow", ...) is None:
                raise Fault(EMPTY_ALLOW, section, name, "allow")
        return data

    @model_validator(mode="after")
    def _check_names(self) -> Self:
        taken: dict[str, str] = {}
        for section in ("capabilities", "agents", "workflows"):
            for name in getattr(self, section):
                if fault := name_fault(name):
                    raise Fault(fault, section, name)
                if taken.setdefault(name, section) != section:
                    raise Fault(f"'{name}' is also under {taken[name]}. Rename one of them.", section, name)
        return self

    @model_validator(mode="after")
    def _check_sources(self) -> Self:
        for name, capability in self.capabilities.items():
            sources = capability.sources or []
            for index, source in enumerate(sources):
                where = "capabilities", name, "sources", index
                if source.tool == BUILTIN:
                    continue
                if source.tool in self.servers and source.tool != AUTO:
                    raise Fault(f'name a tool as {source.tool}.TOOL, or all of them as "{source.tool}.*".', *where)
                if source.is_family != next(s for s in sources if s.tool != BUILTIN).is_family:
                    raise Fault("a capability is one tool or a family. Do not mix server.tool with server.*.", *where)
                # Python may add servers later, so only what looks like a slip of the pen is refused here.
                # With imports, it may also be a server that was passed over, which must cost only itself.
                server = source.tool.partition(".")[0]
                if (
                    "." in source.tool
                    and not self.imports
                    and not source.split(self.servers)
                    and (hint := did_you_mean(server, self.servers, 0.7))
                ):
                    raise Fault(f"there is no server '{server}'.{hint}", *where)
        return self
