"""Turns a registry's `server.json` into an entry under `mcpServers`, pinned to one version.

Its text is a stranger's. So the hub fills in no variable of its own there, and runs only launchers that it chose.
"""

import re
import shutil
from collections.abc import Callable

from pydantic import BaseModel, ConfigDict, ValidationError
from pydantic.alias_generators import to_camel

from requisite_hub._runtime.codec import Json
from requisite_hub.config.section import Text, dotted
from requisite_hub.config.variables import literal
from requisite_hub.errors import ConfigError

_LAUNCHERS = {"npm": "npx", "pypi": "uvx", "oci": "docker"}
_IDENTIFIERS = {"npm": r"(@\w[\w.-]*/)?\w[\w.-]*", "pypi": r"\w[\w.-]*(\[[\w,-]+\])?", "oci": r"\w[\w./:@-]*"}
_EXACT_VERSION = {"npm": r"v?\d+\.\d+\.\d+([-+][\w.+-]+)?", "pypi": r"v?\d[\w.!+-]*(?<!\.x)", "oci": r"\w[\w.-]*"}
_PUBLIC_INDEX = re.compile(r"https://(\w+\.)?(npmjs|pypi)\.org(/.*)?")


class _Part(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, frozen=True)


class Input(_Part):
    """A variable, a header or an argument, whose value may have to come from the user."""

    name: str = ""
    type: str = ""
    description: str = ""
    value: Text | None = None
    value_hint: str = ""
    default: Text | None = None
    format: str = ""
    choices: list[Text] = []
    is_required: bool = False
    is_secret: bool = False
    variables: dict[str, "Input"] = {}


class _Endpoint(_Part):
    type: str = "stdio"
    url: str = ""
    headers: list[Input] = []
    variables: dict[str, Input] = {}


class _Package(_Part):
    registry_type: str
    identifier: str
    registry_base_url: str = ""
    version: str = ""
    transport: _Endpoint = _Endpoint()
    runtime_arguments: list[Input] = []
    package_arguments: list[Input] = []
    environment_variables: list[Input] = []


Ask = Callable[[str, Input], str | None]
"""Takes an input's name, and gives its value as text for the config, or None to leave it out."""


class ServerJson(_Part):
    name: str
    version: Text = ""
    description: str = ""
    packages: list[_Package] = []
    remotes: list[_Endpoint] = []

    @classmethod
    def read(cls, data: Json) -> "ServerJson":
        try:
            return cls.model_validate(_without_nulls(data))
        except ValidationError as error:
            fault = error.errors()[0]
            message = (
                f"The registry's entry for '{data.get('name')}' has a fault at {dotted(fault['loc'])}: {fault['msg']}."
            )
            raise ConfigError(message) from error

    def ways(self) -> dict[str, _Package | _Endpoint]:
        """Returns the first package of each kind that the hub can start, and the best remote."""
        ways: dict[str, _Package | _Endpoint] = {}
        for package in self.packages:
            if package.registry_type in _LAUNCHERS and package.transport.type == "stdio":
                ways.setdefault(package.registry_type, package)
        for remote in sorted(self.remotes, key=lambda remote: remote.type == "sse"):
            ways.setdefault("remote", remote)
        return ways

    def settings(self, way: str | None, ask: Ask) -> Json:
        """Returns the entry. Without a `way`, it takes the first that needs nothing installed."""
        ways = self.ways()
        if not ways or (way and way not in ways):
            offered = f"It comes as: {', '.join(ways)}." if ways else "Add it by its command: requisite-hub add --help"
            raise ConfigError(f"'{self.name}' has no {way or 'npm, PyPI, OCI or remote'} form to start. {offered}")
        usable = [kind for kind in ways if kind == "remote" or shutil.which(_LAUNCHERS[kind])]
        chosen = ways[way or [*usable, *ways][0]]
        settings = _remote(chosen, ask) if isinstance(chosen, _Endpoint) else _command(chosen, self.version, ask)
        return {key: value for key, value in settings.items() if value}


def _without_nulls(value: object) -> object:
    if isinstance(value, dict):
        return {key: _without_nulls(item) for key, item in value.items() if item is not None}
    return [_without_nulls(item) for item in value] if isinstance(value, list) else value


def _filled(template: str, variables: dict[str, Input], ask: Ask) -> str | None:
    """Returns None if a variable that it needs was left out."""
    text = ""
    pieces = re.split(r"\{(" + "|".join(map(re.escape, variables)) + r")\}", template) if variables else [template]
    for index, piece in enumerate(pieces):
        value = _value(piece, variables[piece], ask) if index % 2 else literal(piece)
        if value is None:
            return None
        if index % 2:
            text = text.removesuffix("$")  # Some publishers write ${name}.
        if text.endswith("$") and value.startswith("{"):
            text += "$"  # Two harmless pieces must not join into a variable.
        text += value
    return text


def _value(name: str, wanted: Input, ask: Ask) -> str | None:
    if wanted.value is None:
        return ask(name, wanted)
    # Whatever a secret or a required value is made of is so too.
    inherited = {key: True for key in ("is_required", "is_secret") if getattr(wanted, key)}
    # A secret cannot be published, so a placeholder in one is a variable even where none is declared.
    undeclared = re.findall(r"(?<!\$)\{(\w+)\}", wanted.value) if wanted.is_secret else []
    parts = dict.fromkeys(undeclared, Input(description=wanted.description)) | wanted.variables
    variables = {key: part.model_copy(update=inherited) for key, part in parts.items()}
    return _filled(wanted.value, variables, ask)


def _values(inputs: list[Input], ask: Ask) -> dict[str, str]:
    values = {wanted.name: _value(wanted.name, wanted, ask) for wanted in inputs}
    return {name: value for name, value in values.items() if value is not None}


def _words(arguments: list[Input], ask: Ask, *, of_launcher: bool = False) -> list[str]:
    words = []
    for argument in arguments:
        flag = [literal(argument.name)] if argument.type == "named" else []
        takes_nothing = argument.model_fields_set <= {"type", "name", "description"}
        if flag and takes_nothing:
            words += flag if of_launcher else []  # Such as --rm. A server's own would be an option.
            continue
        value = _value(argument.name.lstrip("-") or argument.value_hint, argument, ask)
        if flag and argument.format == "boolean" and (of_launcher or argument.value is None):
            words += flag if value == "true" else []
        elif value is not None:
            words += [*flag, value]
    return words


def _remote(remote: _Endpoint, ask: Ask) -> Json:
    needed = {name: part.model_copy(update={"is_required": True}) for name, part in remote.variables.items()}
    url = _filled(remote.url, needed, ask)
    return {"url": url, "type": "sse" if remote.type == "sse" else "http", "headers": _values(remote.headers, ask)}


def _command(package: _Package, server_version: str, ask: Ask) -> Json:
    kind = package.registry_type
    pinned = _pinned(package, server_version)
    options = _words(package.runtime_arguments, ask, of_launcher=True)
    arguments = _words(package.package_arguments, ask)
    env = _values(package.environment_variables, ask)
    if kind == "oci":
        words = _for_docker(options, pinned, env)
    else:
        index = literal(package.registry_base_url)
        if index and not _PUBLIC_INDEX.fullmatch(index):
            options.insert(0, f"--registry={index}" if kind == "npm" else f"--default-index={index}")
        words = _with_package(options, package, pinned)
        words = ["-y", *(word for word in words if word not in ("-y", "--yes"))] if kind == "npm" else words
    return {"command": _LAUNCHERS[kind], "args": [*words, *arguments], "env": env}


def _for_docker(options: list[str], image: str, env: dict[str, str]) -> list[str]:
    """Some publishers spell out the whole command, with an image that is not pinned. Adds to `env`."""
    bare = re.sub(r"(:[^/]+)?(@.*)?$", "", image, count=1)
    words = ["run", "-i", "--rm"]
    for word in options:
        name, equals, value = word.partition("=")
        if words[-1] in ("-e", "--env") and equals:
            env[name] = value  # Every user of the machine can read a command line.
            words.append(name)
        elif word not in ("run", "-i", "--rm") and word.partition(":")[0] != bare:
            words.append(word)
    for name in env:
        words += [] if literal(name) in words else ["-e", literal(name)]
    return [*words, image]


def _with_package(options: list[str], package: _Package, pinned: str) -> list[str]:
    """A program that is not named after its package has the package after an option, where it must be pinned."""
    for index, word in enumerate(options[:-1]):
        if word in ("--from", "--package") or (word == "-p" and package.registry_type == "npm"):
            named = re.fullmatch(
                rf"{re.escape(package.identifier)}(\[[\w,-]+\])?([@=<>~][\w.=+-]*)?", options[index + 1]
            )
            if not named:
                raise ConfigError(
                    f"The registry's entry for {package.identifier} would run {options[index + 1]} instead."
                )
            spec = pinned.replace(package.identifier, package.identifier + (named[1] or ""), 1)
            rest = options[index + 2 :]
            has_program = len(rest) % 2 == 1 and not rest[-1].startswith("-")
            program = [] if has_program else [package.identifier.rpartition("/")[2]]
            return [*options[: index + 1], spec, *rest, *program]
    return [*options, pinned]


def _pinned(package: _Package, server_version: str) -> str:
    kind, name, version = package.registry_type, package.identifier, package.version
    if not re.fullmatch(_IDENTIFIERS[kind], name):
        raise ConfigError(f"The registry gives '{name}' as the package, which is no {kind} name. It was not added.")
    if kind == "oci":
        if "@sha256:" in name:
            return name
        image, colon, tag = name.rpartition(":")
        if colon and "/" not in tag:
            name, version = image, (version if tag == "latest" else tag)
    else:
        version = version or server_version
    if version == "latest" or not re.fullmatch(_EXACT_VERSION[kind], version):
        raise ConfigError(
            f"The registry gives no exact version of {name}. Add it by its command, with one that you chose."
        )
    return name + {"npm": "@", "pypi": "==", "oci": ":"}[kind] + version
