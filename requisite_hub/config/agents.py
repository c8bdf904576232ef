"""An entry under `agents`, and the `store`."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, PositiveInt, model_validator

from requisite_hub.config.capabilities import CapabilitySettings
from requisite_hub.config.section import Fault, Names, Seconds, Section

_SCHEMA_KEYS = {"type", "properties", "$ref", "$schema", "anyOf", "oneOf", "allOf", "enum", "const"}
_SQL = ("sqlite://", "sqlite+", "postgresql://", "postgresql+", "postgres://", "${")


def answer_schema(written: dict[str, Any]) -> dict[str, Any]:
    """Returns a JSON Schema as it is, and the shorthand, such as `{count: integer}`, as one.

    Read as a schema, the shorthand would let any answer pass.
    """
    if not written or written.keys() & _SCHEMA_KEYS:
        return written
    return CapabilitySettings.from_python("output", {"output": written}).output or {}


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
    model: Names | None = None
    """Writes the summaries, in place of the agent's own model."""


class AgentSettings(Section):
    model: Annotated[Names, Field(min_length=1)] | None = None
    provider: str | None = None
    description: str = ""
    instructions: str = ""
    requires: Names = []
    search: bool = False
    code: bool = False
    strategy: Literal["react", "single_pass", "plan_and_execute"] = "react"
    max_iterations: PositiveInt = 10
    output: dict[str, object] | None = None
    """A JSON Schema."""
    temperature: Annotated[float, Field(ge=0)] | None = None
    max_tokens: PositiveInt | None = None
    effort: str | None = None
    tool_choice: Literal["auto", "none", "required"] = "auto"
    extra: dict[str, Any] | None = None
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
