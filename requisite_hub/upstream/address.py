"""A server's definition with its variables filled in, and the transports that may reach it."""

import os
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote

from requisite_hub._runtime import files, redaction
from requisite_hub._runtime.codec import Json
from requisite_hub.config.loading import Config
from requisite_hub.config.servers import ServerSettings
from requisite_hub.config.variables import Unset, caller_variables, expand, names_in, remember_inherited
from requisite_hub.core.context import Caller
from requisite_hub.upstream.child_environment import child_environment
from requisite_hub.upstream.credentials import Credentials
from requisite_hub.upstream.environment import ANCESTORS, Environment
from requisite_hub.upstream.logs import ServerLog
from requisite_hub.upstream.process import Process
from requisite_hub.upstream.sign_in_record import SignInRecord
from requisite_hub.upstream.transport import Transport

if TYPE_CHECKING:
    from requisite_hub.upstream.oauth import Account

_SSE_GUESS = 5
"""Seconds in which a server that refused a POST must show that it speaks the older transport."""


def folder_of(config: Config, caller_id: str) -> Path:
    """Returns what `${caller.dir}` stands for."""
    return config.state / "callers" / files.fingerprint(caller_id)


def sign_in_user(config: Config, caller_id: str) -> str:
    """Returns the name under which a caller's own sign-ins are kept."""
    return f"{config.project}/{caller_id}"


class Address:
    def __init__(
        self,
        name: str,
        settings: ServerSettings,
        caller: Caller,
        environment: Environment,
        sign_in_changed: Callable[[], None] = lambda: None,
    ) -> None:
        """Raises `Unset`."""
        self._name = name
        self._settings = settings
        self._caller = caller
        self._environment = environment
        config = environment.config
        variables = {**config.variables, **caller_variables(caller)}
        if "caller.dir" in names_in(settings.definition):
            variables["caller.dir"] = str(files.private_folder(folder_of(config, caller.id)))
        self._definition = self._filled(variables)
        self._ca_file = config.resolve(expand(settings.ca_file, variables)) if settings.ca_file else None
        self.roots: list[Json] | None = None
        if settings.roots is not None:
            written = expand(settings.roots, variables)
            self.roots = [
                {"uri": root if "://" in root else config.resolve(root).resolve().as_uri()} for root in written
            ]
        self.key = self._key()
        """Names what is saved for this server."""
        self.credentials: Credentials | None = None
        has_own_header = "authorization" in map(str.lower, self.headers)
        resource = self._definition.get("url") or self._definition.get("base_url")
        if resource and (settings.oauth or (settings.oauth is None and not has_own_header)):
            self._oauth = expand(settings.oauth.model_dump() if settings.oauth else {}, variables)
            self._record = SignInRecord(self._user, resource, self._oauth.get("client_id"))
            self.credentials = Credentials(self._account, self._record, sign_in_changed, is_wanted=bool(settings.oauth))
            if settings.oauth:
                self.key = files.fingerprint(self.key, self._oauth, self._user)

    def _filled(self, variables: dict[str, str]) -> Json:
        settings = self._settings
        filled: Json = expand(settings.definition, variables)
        # What is said of a caller is text, and must not steer an address or a path.
        quoted = {key: quote(value, safe="") for key, value in variables.items() if key.startswith("caller.")}
        for key in filled.keys() & {"url", "base_url", "openapi"}:
            filled[key] = expand(getattr(settings, key), {**variables, **quoted})
        if "openapi" in filled and not filled["openapi"].lower().startswith(("http://", "https://")):
            filled["openapi"] = self._environment.config.resolve(filled["openapi"]).resolve().as_uri()
        for header, value in filled.get("headers", {}).items():
            if "\n" in value.strip() or "\r" in value.strip():
                raise Unset(f"its header {header} would hold a line break. Correct the value that goes into it.")
            filled["headers"][header] = value.strip()
        for key in ("args", "env", "headers", "url", "base_url"):
            redaction.remember_in(filled.get(key))
        if settings.command:
            # On stdio a child gets the host's working folder, as it would with no hub. Elsewhere no host has one.
            inherits = self._environment.sole_host is not None and "cwd" not in filled
            filled["cwd"] = str(Path.cwd() if inherits else self._environment.config.resolve(filled.get("cwd", ".")))
        return filled

    def _key(self) -> str:
        # The working folder tells servers apart only where the definition leans on it.
        cwd = self._definition.get("cwd", "")
        relative = [word for word in self._words if word and len(word) < 200 and not Path(word).is_absolute()]
        leans_on_folder = any(os.path.exists(Path(cwd, word)) for word in relative)  # noqa: PTH110 - it never raises
        definition = {**self._definition, "cwd": cwd if leans_on_folder else self._settings.cwd}
        return files.fingerprint(definition, self._settings.protocol)

    @property
    def headers(self) -> dict[str, str]:
        headers: dict[str, str] = self._definition.get("headers", {})
        return headers

    @property
    def _user(self) -> str:
        return sign_in_user(self._environment.config, self._caller.id) if self._oauth.get("per_caller") else "local"

    def _account(self) -> "Account":
        from requisite_hub.upstream.oauth import Account

        advice = f"Run `requisite-hub login {self._name}`."
        if self._oauth.get("per_caller"):
            advice = "Call its sign_in tool."
        config = self._environment.config
        return Account(
            self._record, self._oauth, config, self._environment.secret(), ca_file=self._ca_file, advice=advice
        )

    @property
    def _words(self) -> list[str]:
        return [self._definition.get("command", ""), *self._definition.get("args", [])]

    def transports(self, log: ServerLog) -> Iterator[Transport]:
        """Yields the ways to try. The next is tried if a server turns the one before away."""
        definition = self._definition
        config = self._environment.config
        limit = config.settings.limits.message_bytes
        if "command" in definition:
            env = child_environment(definition.get("env", {}), inherit_all=self._settings.inherit_env)
            remember_inherited(env)
            env[ANCESTORS] = f"{os.environ.get(ANCESTORS, '')} {config.project}".strip()
            argv = [self._path_of(word) for word in self._words]
            yield Process(argv, env, definition["cwd"], limit, log)
            return
        from requisite_hub.upstream.http_client import HttpClient
        from requisite_hub.upstream.sse import Sse
        from requisite_hub.upstream.streamable_http import StreamableHttp

        authorize = self.credentials.authorize if self.credentials else None
        make_client = partial(HttpClient, limit=limit, ca_file=self._ca_file, authorize=authorize)
        if "openapi" in definition:
            from requisite_hub.upstream.openapi.transport import OpenApi

            plain_client = partial(HttpClient, limit=limit, ca_file=self._ca_file)
            # Sessions may share the connection, so a cookie from one's call must not go with another's.
            api_client = partial(make_client, keeps_cookies=False)
            yield OpenApi(definition["openapi"], definition.get("base_url"), self.headers, api_client, plain_client)
            return
        client = partial(make_client, definition["url"])
        kind = definition.get("type")
        if kind != "sse":
            yield StreamableHttp(client, self.headers)
        if kind != "http":
            yield Sse(client, self.headers, timeout=None if kind == "sse" else _SSE_GUESS)

    def _path_of(self, word: str) -> str:
        """Expands `~`, and finds a `./script` that lies beside the config when the working folder is a stranger's."""
        if word == "~" or word.startswith(("~/", "~\\")):
            return str(Path.home()) + word[1:]
        beside = self._environment.config.folder / word
        is_script = word.startswith(("./", "../")) and self._settings.cwd is None and beside.is_file()
        return str(beside) if is_script else word
