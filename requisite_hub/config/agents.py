"""An entry under `agents`, and the `store`."""

from typing import TYPE_CHECKING, Annotated, Literal, Self

from pydantic import Field, PositiveInt, model_validator

from requisite_hub.config.section import Fault, Names, Seconds, Section
from requisite_hub.config.variables import expand

if TYPE_CHECKING:
    from requisite_hub.config.loading import Config

_SQL = ("sqlite://", "sqlite+", "postgresql://", "postgresql+", "postgres://", "${")


def memory_fault(memory: str) -> str | None:
    if memory in ("process", "store") or memory.startswith((*_SQL, "redis://", "rediss://", "unix://")):
        return None
    return "memory is process, store, or a URL: sqlite:///FILE, postgresql://… or redis://…."


class HistorySettings(Section):
    last: PositiveInt | None = None
    tokens: PositiveInt | None = None
    summary: PositiveInt | None = None
    recall: PositiveInt | None = None
    embeddings: str | None = None
    """For `recall`. With none, it goes by keywords."""
    compact: PositiveInt | None = None


class AgentSettings(Section):
    model: Annotated[Names, Field(min_length=1)] | None = None
    provider: str | None = None
    description: str = ""
    instructions: str = ""
    requires: Names = Field(default_factory=list)
    search: bool = False
    strategy: Literal["react", "single_pass", "plan_and_execute"] = "react"
    max_iterations: PositiveInt = 10
    output: dict[str, object] | None = None
    """A JSON Schema."""
    temperature: Annotated[float, Field(ge=0)] | None = None
    max_tokens: PositiveInt | None = None
    effort: str | None = None
    budget_usd: Annotated[float, Field(ge=0, allow_inf_nan=False)] | None = None
    max_result_chars: PositiveInt = 40_000
    policy: str | None = None
    memory: str | None = None
    history: HistorySettings = HistorySettings()
    durable: bool = False
    wait: Seconds = 45

    @model_validator(mode="after")
    def _check_memory(self) -> Self:
        if self.memory and (fault := memory_fault(self.memory)):
            raise Fault(fault, "memory")
        return self


class AgentKeys(Section):
    """The top-level keys about agents."""

    agents: dict[str, AgentSettings] = {}
    store: str | None = None

    @model_validator(mode="after")
    def _check_store(self) -> Self:
        if self.store is not None and not self.store.startswith(_SQL):
            raise Fault("write sqlite:///FILE or postgresql://USER@HOST/NAME here.", "store")
        return self

    def store_url(self, config: "Config", written: str | None = None) -> str:
        """With variables filled in, and a SQLite file's path taken from beside the config."""
        if (written := written or self.store) is None:
            return f"sqlite:///{config.state / 'hub.db'}"
        url: str = expand(written, config.variables, "store")
        path = url.removeprefix("sqlite:///")
        return url if path in (url, ":memory:") else f"sqlite:///{config.resolve(path)}"
