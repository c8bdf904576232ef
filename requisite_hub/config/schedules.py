"""The `schedule` of an agent or workflow."""

from typing import Any

from requisite_hub.config.section import Section, Text


class ScheduleSettings(Section):
    cron: str
    """Five fields, or six with seconds."""
    timezone: str = "UTC"
    input: dict[str, Any] | str = {}
    """The arguments of its tool. Text stands for its `prompt`."""
    caller: Text | None = None
    """Whom it runs as. The default is the hub's own user."""
    profile: str | None = None

    @property
    def arguments(self) -> dict[str, Any]:
        return {"prompt": self.input} if isinstance(self.input, str) else self.input
