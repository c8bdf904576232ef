"""An entry under `mcpServers`."""

import re
from typing import Any, ClassVar, Literal, Self

from pydantic import field_validator, model_validator

from requisite_hub.config.capabilities import OverrideSettings
from requisite_hub.config.oauth import OAuthSettings
from requisite_hub.config.section import SAFETY_KEYS, Fault, Names, Seconds, Section, Text, as_list
from requisite_hub.errors import did_you_mean
from requisite_hub.wire.protocol import NEW_VERSIONS, OLD_VERSIONS

WAYS_IN = ("command", "url", "openapi", "builtin")
"""The keys that say how a server is reached. It has one of them."""
# Other hosts' words for our keys. Their tool filters are enforced, since dropping one would expose tools.
_SYNONYMS = {
    "serverUrl": "url",
    "httpUrl": "url",
    "transport": "type",
    "transportType": "type",
}
_ALLOW_SYNONYM = re.compile(r"((included?|enabled|allow(ed)?)[_-]?)?tools", re.IGNORECASE)
_DENY_SYNONYM = re.compile(r"(excluded?|disabled|disallowed|block(ed)?|deny|denied)[_-]?tools", re.IGNORECASE)
_ESCAPED_PATH = re.compile(r"[A-Za-z]:[\a-\r]|[A-Za-z]:\\.*[\a-\r]")
_FOREIGN = frozenset({"description", "name", "title", "autoApprove", "alwaysAllow", "trust", "dev", "tools", "icon"})


def in_our_words(data: dict[str, Any]) -> dict[str, Any]:
    data = dict(data)
    for theirs, ours in _SYNONYMS.items():
        if isinstance(data.get(theirs), str | list):
            data.setdefault(ours, data.pop(theirs))
    for theirs, value in list(data.items()):
        names = as_list(value)
        if not isinstance(value, str | list) or not all(isinstance(name, str) for name in names):
            continue
        if _DENY_SYNONYM.fullmatch(str(theirs)):
            data["deny"] = [*as_list(data.get("deny")), *as_list(data.pop(theirs))]
        elif _ALLOW_SYNONYM.fullmatch(str(theirs)) and data.pop(theirs) not in ("*", ["*"]):
            data["allow"] = [name for name in names if data.get("allow") is None or name in as_list(data["allow"])]
    if "alwaysLoad" in data:
        data.setdefault("always_load", data.pop("alwaysLoad"))
    if data.pop("enabled", True) is False:
        data["disabled"] = True
    if "streamable" in str(data.get("type")).lower():
        data["type"] = "http"
    elif data.get("type") == "local":
        data["type"] = "stdio"
    return data


class ServerSettings(Section):
    tolerant: ClassVar[bool] = True

    command: Text | None = None
    args: list[Text] = []
    env: dict[str, Text | None] = {}
    inherit_env: bool = False
    """Whether the command gets the hub's whole environment under its `env`, and not just the harmless part."""
    cwd: Text | None = None
    url: str | None = None
    type: Literal["stdio", "http", "sse"] | None = None
    headers: dict[str, Text] = {}
    ca_file: Text | None = None
    """Certificates to trust for this server, besides the system's."""
    oauth: OAuthSettings | Literal[False] | None = None
    """Left out, a server that asks for OAuth gets the tokens from `login`."""
    builtin: str | None = None
    openapi: Text | None = None
    """The file or address of a REST API's OpenAPI document."""
    base_url: str | None = None
    """Where that API is, if not where its document says."""

    disabled: bool = False
    hosts: Names | None = None
    """The installed hosts that get this server. Left out, all do."""
    prefix: bool = True
    protocol: Text | None = None
    timeout: Seconds | None = None
    start_timeout: Seconds = 60
    lazy: bool | None = None
    """Left out, a command server starts on use under `serve` on stdio, and any other server at once."""
    required: bool = False
    """Whether a first list waits for all of its start, and not just a few seconds, when no catalog is saved."""
    always_load: bool | Names = False
    """Keeps all its tools, or those named, in the model's list under a tool search."""
    isolation: Literal["none", "caller", "session"] = "session"
    """Who gets a process or remote session of their own: each old-era session over HTTP, each caller, or nobody."""
    idle: Seconds | None = None
    roots: Names | None = None

    allow: Names | None = None
    deny: Names = []
    read_only: Names = []
    mutating: Names = []
    dangerous: Names = []
    pin: bool = False
    overrides: dict[Text, OverrideSettings] = {}
    """By the server's own name for the tool."""

    @classmethod
    def takes(cls, key: str, data: dict[str, Any]) -> bool:
        return key in _FOREIGN or ("builtin" in data and key not in SAFETY_KEYS)

    @model_validator(mode="before")
    @classmethod
    def _translate(cls, data: Any) -> Any:
        return in_our_words(data) if isinstance(data, dict) else data

    @field_validator("oauth", mode="wrap", json_schema_input_type=OAuthSettings | bool | Literal["per_caller"] | None)
    @classmethod
    def _short_forms(cls, value: Any, _: Any) -> Any:
        if value is False or value is None:
            return value
        return OAuthSettings.from_written(value)

    @field_validator("protocol", mode="before")
    @classmethod
    def _known_version(cls, version: object) -> str:
        if str(version) not in OLD_VERSIONS + NEW_VERSIONS:
            raise ValueError(f"write one of {', '.join(OLD_VERSIONS + NEW_VERSIONS)}.")
        return str(version)

    @model_validator(mode="after")
    def _one_way_in(self) -> Self:
        ways = [key for key in WAYS_IN if getattr(self, key)]
        if len(ways) != 1 and not self.disabled:
            found = f" It has {' and '.join(ways)}." if ways else ""
            raise Fault(f"a server needs exactly one of command, url, openapi and builtin.{found}")
        for key, address in (("url", self.url), ("base_url", self.base_url)):
            if address and not address.lower().startswith(("http://", "https://", "$")):
                raise Fault("start the address with http:// or https://.", key)
        if self.base_url and not (self.openapi or self.builtin or self.disabled):
            raise Fault("this goes with openapi. An MCP server's address is its url.", "base_url")
        if self.openapi and self.oauth and not self.base_url:
            raise Fault("tokens are asked for one address, so oauth with openapi needs a base_url.", "oauth")
        for key, value in (("command", self.command), ("cwd", self.cwd), ("args", self.args), ("env", self.env)):
            words = value.values() if isinstance(value, dict) else value if isinstance(value, list) else [value]
            if any(_ESCAPED_PATH.match(word or "") for word in words):
                raise Fault(r"a backslash in this path was read as an escape, such as \n. Use / or \\.", key)
        if self.builtin and "${caller." in repr(self.options):
            raise Fault("a built-in is shared by all callers. For one each, run it as a command: see docs/builtins.md.")
        if self.builtin:
            self._check_builtin(self.builtin)
        return self

    def _check_builtin(self, name: str) -> None:
        from requisite_hub._runtime.plugins import registered

        known = registered("servers")
        if name not in known:
            hint = did_you_mean(name, known) or f" There are: {', '.join(sorted(known))}."
            raise Fault(f"there is no built-in server '{name}'.{hint}", "builtin")
        import inspect

        parameters = inspect.signature(known[name].load()).parameters.values()
        options = [parameter.name for parameter in parameters if parameter.kind is parameter.KEYWORD_ONLY]
        for key in self.options:
            if key not in options:
                hint = did_you_mean(key, [*options, *type(self).model_fields])
                raise Fault(f"unknown key.{hint or f' The options of {name} are: ' + ', '.join(options) + '.'}", key)

    @property
    def is_remote(self) -> bool:
        return bool(self.url or self.openapi)

    @property
    def options(self) -> dict[str, Any]:
        """A built-in's own keys."""
        options = {key: value for key, value in (self.model_extra or {}).items() if key not in _FOREIGN}
        if self.builtin and self.base_url:
            options["base_url"] = self.base_url
        return options

    @property
    def definition(self) -> dict[str, Any]:
        """What says which server this is, as opposed to how the hub treats it."""
        keys = {"command", "args", "env", "cwd", "url", "type", "headers", "openapi", "base_url"}
        return self.model_dump(include=keys, exclude_defaults=True)
