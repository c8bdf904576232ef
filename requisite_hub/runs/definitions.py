"""Finds the version of an agent or workflow that a run began with."""

from pydantic import ValidationError

from requisite_hub._runtime import files
from requisite_hub._runtime.codec import Json
from requisite_hub.config.settings import Settings
from requisite_hub.core.runs import Runnable
from requisite_hub.errors import HubError
from requisite_hub.runs.needs import RunNeeds


def fingerprint(runnable: Runnable) -> str:
    return files.fingerprint(runnable.describe_definition())


class Definitions:
    def __init__(self, needs: RunNeeds) -> None:
        self._needs = needs
        self.offered: dict[str, Runnable] = {}
        """The durable agents and workflows that are published."""
        self._used: dict[str, Runnable] = {}

    def __bool__(self) -> bool:
        return bool(self.offered or self._used)

    def remember(self, runnable: Runnable) -> str:
        mark = fingerprint(runnable)
        self._used[mark] = runnable
        return mark

    def find(self, name: str, mark: str) -> Runnable | None:
        """Returns the version with this fingerprint, if this hub has it."""
        for found in (self.offered.get(name), self._used.get(mark)):
            if found and fingerprint(found) == mark:
                return found
        return None

    def rebuild(self, name: str, mark: str, written: Json) -> Runnable | None:
        """Returns the version with this fingerprint, if it can be made from what the config said at the time."""
        built = self._built(name, written)
        if built is None or fingerprint(built) != mark:
            return None
        self._used[mark] = built
        return built

    def present(self, name: str, mark: str) -> Runnable | None:
        """Returns what has taken the place of a version that is gone."""
        return self.offered.get(name) or self._used.get(mark)

    def written(self, name: str) -> Json:
        """Returns what the config says of this and its members. A run keeps that, and so can outlast an edit."""
        return self._needs.config.settings.entries_of(name)

    def _built(self, name: str, written: Json) -> Runnable | None:
        from requisite_hub.agents.agent import Agent
        from requisite_hub.workflows.from_config import build

        built: dict[str, Runnable] = {}

        def member(name: str) -> Runnable | None:
            published = self._needs.local.tools.get(name)
            return built.get(name) or getattr(published, "runnable", None)

        try:
            settings = Settings.model_validate(written)
            built |= {key: Agent(key, **entry.model_dump()) for key, entry in settings.agents.items()}
            built |= {key: build(key, entry, member) for key, entry in settings.workflows.items()}
        except (ValidationError, HubError):
            return None
        return built.get(name)
