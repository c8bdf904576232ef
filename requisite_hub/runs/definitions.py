"""Finds the version of an agent or workflow that a run began with."""

from typing import TYPE_CHECKING

from pydantic import ValidationError

from requisite_hub._runtime import files
from requisite_hub._runtime.codec import Json
from requisite_hub.config.settings import Settings
from requisite_hub.core.runs import Runnable
from requisite_hub.errors import HubError

if TYPE_CHECKING:
    from requisite_hub.runs.service import Runs


def fingerprint(runnable: Runnable) -> str:
    return files.fingerprint(runnable.describe_definition())


class Definitions:
    def __init__(self, part: "Runs") -> None:
        self._part = part
        self._used: dict[str, Runnable] = {}

    def remember(self, runnable: Runnable) -> str:
        self._used[mark := fingerprint(runnable)] = runnable
        return mark

    def known(self) -> set[str]:
        return {fingerprint(runnable) for runnable in (*self._used.values(), *self._part.offered.values())}

    def find(self, name: str, mark: str, written: Json) -> Runnable | None:
        """The version with this fingerprint, or failing that the present one."""
        present, used = self._part.offered.get(name), self._used.get(mark)
        for found in (present, used):
            if found and fingerprint(found) == mark:
                return found
        if (built := self._built(name, written)) and fingerprint(built) == mark:
            self._used[mark] = built
            return built
        return present or used

    def written(self, name: str) -> Json:
        """What the config says of this and its members. It is kept with a run, which can then outlast an edit."""
        settings = self._part.needs.config.settings
        kept: Json = {"agents": {}, "workflows": {}}
        wanted = [name]
        while wanted:
            name = wanted.pop()
            for section, entries in kept.items():
                if name not in entries and (entry := getattr(settings, section).get(name)):
                    entries[name] = entry.model_dump(mode="json", by_alias=True, exclude_unset=True)
                    wanted += [member for _, member in entry.members()] if section == "workflows" else []
        return kept

    def _built(self, name: str, written: Json) -> Runnable | None:
        from requisite_hub.agents.agent import Agent
        from requisite_hub.workflows.from_config import build

        built: dict[str, Runnable] = {}

        def member(name: str) -> Runnable | None:
            published = self._part.needs.local.tools.get(name)
            return built.get(name) or getattr(published, "runnable", None)

        try:
            settings = Settings.model_validate(written)
            built |= {key: Agent(key, **entry.model_dump()) for key, entry in settings.agents.items()}
            built |= {key: build(key, entry, member) for key, entry in settings.workflows.items()}
        except (ValidationError, HubError):
            return None
        return built.get(name)
