"""A server's definition with its variables filled in, and the transports that may reach it."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote

from requisite_hub._runtime import files, redaction
from requisite_hub._runtime.codec import Json
from requisite_hub.config.servers import ServerSettings
from requisite_hub.config.variables import expand, names_in
from requisite_hub.core.context import Caller
from requisite_hub.upstream.credentials import Credentials
from requisite_hub.upstream.environment import ANCESTORS, Environment
from requisite_hub.upstream.logs import ServerLog
from requisite_hub.upstream.process import Process
from requisite_hub.upstream.transport import Transport

if TYPE_CHECKING:
    from requisite_hub.upstream.oauth import Account


class Address:
    def __init__(self, name: str, settings: ServerSettings, caller: Caller, environment: Environment) -> None:
        """Raises `Unset`."""
        self._name, self._settings, self._caller, self._environment = name, settings, caller, environment
        config = environment.config
        variables = {**config.variables, "caller.id": caller.id}
        variables |= {f"caller.secrets.{key}": value for key, value in caller.secrets.items() if value}
        if "caller.dir" in names_in(settings.definition):
            variables["caller.dir"] = str(files.private_folder(config.state / "callers" / files.fingerprint(caller.id)))
        self._definition = filled = expand(settings.definition, variables)
        for flag, value in zip(["", *filled.get("args", [])], filled.get("args", []), strict=False):
            flag, value = value.split("=", 1) if "=" in value else (flag, value)
            if flag.startswith("-") and redaction.looks_secret(flag):
                redaction.remember(value)
        if "url" in filled:
            # A caller's name is text, and must not steer the address.
            quoted = {key: quote(value, safe="") for key, value in variables.items() if key.startswith("caller.")}
            filled["url"] = expand(settings.url, {**variables, **quoted})
        self.roots: list[Json] | None = None
        if settings.roots is not None:
            written = expand(settings.roots, variables)
            self.roots = [
                {"uri": root if "://" in root else config.resolve(root).resolve().as_uri()} for root in written
            ]
        if settings.command:
            # On stdio a child gets the host's working folder, as it would with no hub. Elsewhere no host has one.
            inherits = environment.sole_host is not None and "cwd" not in filled
            filled["cwd"] = str(Path.cwd() if inherits else config.resolve(filled.get("cwd", ".")))
        # The working folder tells servers apart only where the definition leans on it.
        local = any(
            Path(filled.get("cwd", ""), word).exists()
            for word in self._words
            if word and len(word) < 200 and not Path(word).is_absolute()
        )
        self.key = files.fingerprint({**filled, "cwd": filled.get("cwd") if local else settings.cwd}, settings.protocol)
        """Names what is saved for this server."""
        self.credentials: Credentials | None = None
        has_own_header = "authorization" in map(str.lower, filled.get("headers", {}))
        if settings.url and (settings.oauth or (settings.oauth is None and not has_own_header)):
            self._oauth = expand(settings.oauth.model_dump() if settings.oauth else {}, variables)
            self.credentials = Credentials(self._account)
            if settings.oauth:
                self.credentials.expect_sign_in()
                self.key = files.fingerprint(self.key, self._oauth, self._user)

    @property
    def _user(self) -> str:
        return f"{self._environment.config.project}/{self._caller.id}" if self._oauth.get("per_caller") else "local"

    def _account(self) -> "Account":
        from requisite_hub.upstream.oauth import Account

        advice = f"Run `requisite-hub login {self._name}`."
        if self._oauth.get("per_caller"):
            advice = "Call its sign_in tool."
        return Account(self._definition["url"], self._oauth, self._user, self._environment.secret(), advice)

    @property
    def _words(self) -> list[str]:
        return [self._definition.get("command", ""), *self._definition.get("args", [])]

    def transports(self, log: ServerLog) -> Iterator[Transport]:
        """The next is tried if a server turns the one before away."""
        definition, config = self._definition, self._environment.config
        limit = config.settings.limits.message_bytes
        if "command" in definition:
            env = {name: value for name, value in definition.get("env", {}).items() if value is not None}
            env[ANCESTORS] = f"{os.environ.get(ANCESTORS, '')} {config.project}".strip()
            yield Process(
                [self._path_of(word, definition["cwd"]) for word in self._words], env, definition["cwd"], limit, log
            )
            return
        from requisite_hub.upstream.http import Sse, StreamableHttp

        for name, kind in (("http", StreamableHttp), ("sse", Sse)):
            if definition.get("type", name) == name:
                authorize = self.credentials.authorize if self.credentials else None
                yield kind(definition["url"], definition.get("headers", {}), limit, authorize)

    def _path_of(self, word: str, cwd: str) -> str:
        """Expand `~`, and find a `./script` that lies beside the config when the working folder is a stranger's."""
        if word == "~" or word.startswith(("~/", "~\\")):
            return str(Path.home()) + word[1:]
        beside = self._environment.config.folder / word
        is_script = word.startswith(("./", "../")) and self._settings.cwd is None and beside.is_file()
        return str(beside) if is_script else word
