"""Gets the values that a registry's server needs: from the command line, or by asking."""

from collections.abc import Mapping

import click

from requisite_hub._runtime.redaction import looks_secret
from requisite_hub.cli.adding.server_json import Input
from requisite_hub.cli.common import plain
from requisite_hub.config import keychain
from requisite_hub.config.host_entries import variable_name
from requisite_hub.config.variables import VARIABLE, literal


class Inputs:
    def __init__(
        self, server: str, given: Mapping[str, str], variables: Mapping[str, str], *, ask_for_optional: bool
    ) -> None:
        """`variables` are those that the config has already."""
        self._variables = variables
        self._server = server
        self._given = given
        self._ask_for_optional = ask_for_optional
        self._answers: dict[str, str | None] = {}
        self.secrets: dict[str, str] = {}
        """What is to be saved, by name, once the user has agreed."""

    @property
    def unused(self) -> dict[str, str]:
        """What the command line gave and the server did not ask for."""
        return {name: value for name, value in self._given.items() if name not in self._answers}

    def __call__(self, name: str, wanted: Input) -> str | None:
        if name not in self._answers:
            self._answers[name] = self._answer(name, wanted)
        return self._answers[name]

    def _answer(self, name: str, wanted: Input) -> str | None:
        value = self._given.get(name)
        if value is not None and VARIABLE.search(value):
            return value
        is_secret = wanted.is_secret or looks_secret(name)
        if value is None and wanted.default is not None and not (wanted.is_secret and wanted.is_required):
            return literal(wanted.default)
        if value is None and (wanted.is_required or (wanted.is_secret and self._ask_for_optional)):
            value = _prompt(name, wanted, hidden=is_secret)
        if not value:
            return None
        if wanted.choices and value not in wanted.choices:
            raise click.UsageError(plain(f"{name} must be one of: {', '.join(wanted.choices)}."))
        if not is_secret:
            return literal(value)
        variable = self._free_name(variable_name(f"{self._server} {name}"), value)
        self.secrets[variable] = value
        return f"${{keyring:{variable}}}"

    def _free_name(self, base: str, value: str) -> str:
        """Another server, or another config, may keep a secret of its own under the first choice."""
        name, number = base, 1
        while (self.secrets.get(name) or keychain.read(name) or self._variables.get(name) or value) != value:
            number += 1
            name = f"{base}_{number}"
        return name


def _prompt(name: str, wanted: Input, *, hidden: bool) -> str:
    about = [wanted.description, *([f"one of {', '.join(wanted.choices)}"] if wanted.choices else ())]
    about += [] if wanted.is_required else ["optional"]
    question = f"{name} ({'; '.join(filter(None, about))})" if any(about) else name
    try:
        answer: str = click.prompt(
            plain(question), default=None if wanted.is_required else "", hide_input=hidden, show_default=False
        )
    except click.Abort as error:
        if isinstance(error.__context__, EOFError):
            raise click.UsageError(plain(f"Nothing was changed, as it needs {name}. Pass -e {name}=VALUE.")) from None
        raise
    return answer.strip()
