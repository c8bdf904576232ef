"""Keeps a graph's state from one run of a conversation to the next. Each run saves only what it has changed."""

from collections.abc import Sequence

from requisite_hub._runtime.codec import Json
from requisite_hub.agents.execution import conversation_of
from requisite_hub.core.effects import as_stored
from requisite_hub.core.runs import Run
from requisite_hub.workflows.errors import WorkflowError

_OF_ONE_RUN = ("prompt", "answer")


class Remembered:
    def __init__(self, run: Run, session_id: str, keys: bool | Sequence[str]) -> None:
        self._run = run.branch("conversation")
        self._conversation = conversation_of(run.runner, None, run.context.caller.id, run.name, session_id)
        self._keys = keys
        self._before: Json = {}

    def _kept(self, state: Json) -> Json:
        if isinstance(self._keys, bool):
            return {key: value for key, value in state.items() if key not in _OF_ONE_RUN}
        return {key: state[key] for key in self._keys if key in state}

    async def load(self) -> Json:
        state: Json = {}
        for record in await self._conversation.open(self._run):
            state |= as_stored(record.get("set", {}))  # A copy, since a store in memory hands out its own records.
            for key, items in record.get("added", {}).items():
                if isinstance(state.setdefault(key, []), list):
                    state[key] += items
        self._before = self._kept(state)
        loaded: Json = as_stored(self._before)
        return loaded

    async def save(self, state: Json) -> None:
        try:
            kept = as_stored(self._kept(state))
        except ValueError as error:
            raise WorkflowError(
                f"The state of '{self._run.name}' cannot be remembered: {error}. "
                "Use JSON values, or list in `remember` the keys that have them."
            ) from error
        record: Json = {"messages": [], "set": {}, "added": {}}
        for key, value in kept.items():
            before = self._before.get(key, [] if isinstance(value, list) else None)
            if key in self._before and before == value:
                continue
            if isinstance(value, list) and isinstance(before, list) and value[: len(before)] == before:
                record["added"][key] = value[len(before) :]  # So runs that overlap lose none of each other's items.
            else:
                record["set"][key] = value
        await self._conversation.add(self._run, record)
