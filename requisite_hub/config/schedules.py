"""The `schedule` of an agent or workflow."""

import re
from datetime import datetime
from typing import Any, Self
from zoneinfo import ZoneInfo

from pydantic import field_validator, model_validator

from requisite_hub.config.section import Section, Text

_RANDOM = re.compile(r"\bR\b", re.IGNORECASE)
_RANGE_OF_ONE = re.compile(r"\b(\w+)-\1\b(/\d+)?")


class ScheduleSettings(Section):
    cron: str
    """Five fields, or six with the seconds first."""
    timezone: str = "UTC"
    input: dict[str, Any] | str = {}
    """The arguments of its tool. Text stands for its `prompt`."""
    caller: Text | None = None
    """Whom it runs as. The default is the hub's own user."""
    profile: str | None = None

    @field_validator("timezone")
    @classmethod
    def _known_zone(cls, name: str) -> str:
        try:
            ZoneInfo(name)
        except (KeyError, ValueError, OSError):
            raise ValueError(f"'{name}' is no time zone. Name one such as Europe/Oslo or UTC") from None
        return name

    @field_validator("cron")
    @classmethod
    def _recurs(cls, cron: str) -> str:
        if len(cron.split()) > 6:
            raise ValueError(f"the cron '{cron}' has over six fields. A schedule takes no year, so leave that out")
        if _RANDOM.search(cron):  # croniter would draw it anew after each firing, and so fire too often.
            raise ValueError(f"the cron '{cron}' has a random time. Write a number in place of R")
        return cron

    @model_validator(mode="after")
    def _fires(self) -> Self:
        try:
            self.next_after(datetime.now().timestamp())
        except ValueError:
            raise ValueError(
                f"the cron '{self.cron}' names no time. Write minute, hour, day, month and weekday, "
                'as in "0 2 * * *", with the seconds in front if you need them'
            ) from None
        return self

    @property
    def arguments(self) -> dict[str, Any]:
        return {"prompt": self.input} if isinstance(self.input, str) else self.input

    def next_after(self, moment: float) -> float:
        """Returns the first time of firing after a moment. Both are seconds since 1970."""
        from croniter import croniter  # type: ignore[import-untyped]

        start = datetime.fromtimestamp(int(moment), ZoneInfo(self.timezone))
        cron = _RANGE_OF_ONE.sub(r"\1", self.cron)  # croniter takes 9-9 for every hour.
        times = croniter(cron, start, second_at_beginning=True)
        due: datetime = times.get_next(datetime)
        # When the clocks go back, an hour comes twice. As in cron, a job for a set hour runs in the first.
        while due.fold and "*" not in times.expanded[1]:
            due = times.get_next(datetime)
        return due.timestamp()
