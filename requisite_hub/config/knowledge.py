"""The top-level keys about knowledge bases and tool search."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from requisite_hub.config.section import Fault, Names, Section, Text


def _as_choice(value: object) -> object:
    if isinstance(value, bool):
        return "fastembed" if value else "off"
    if isinstance(value, str) and ":" not in value and value not in ("auto", "off", "fastembed"):
        raise Fault("write auto, off, fastembed, fastembed:MODEL or PROVIDER:MODEL.")
    return value


EmbedderChoice = Annotated[str, BeforeValidator(_as_choice)]
_NEEDS = {"pgvector": ("url",), "pinecone": ("url", "api_key"), "weaviate": ("url",)}
_TAKES = {"sqlite": ("path",), **_NEEDS, "weaviate": ("url", "api_key", "grpc_port")}


class StoreSettings(Section):
    type: Literal["sqlite", "memory", "pgvector", "pinecone", "weaviate"] = "sqlite"
    path: Text | None = None
    url: str | None = None
    api_key: Text | None = None
    grpc_port: int | None = None

    @model_validator(mode="after")
    def _check_fit(self) -> Self:
        for key in ("path", "url", "api_key", "grpc_port"):
            if getattr(self, key) is None and key in _NEEDS.get(self.type, ()):
                raise Fault(f"a {self.type} store needs {key}, as in {{type: {self.type}, {key}: ...}}.")
            if getattr(self, key) is not None and key not in _TAKES.get(self.type, ()):
                raise Fault(f"a {self.type} store takes no {key}. Remove it, or set type.", key)
        return self


def _as_store(value: object) -> object:
    if not isinstance(value, str):
        return value
    return {"type": "pgvector", "url": value} if value.startswith(("postgres", "${")) else {"type": value}


class KnowledgeSettings(Section):
    description: str | None = None
    paths: Names = []
    """What `index NAME` reads when it is given no path."""
    root: Text | None = None
    check_files: bool = True
    """Whether a search leaves out documents whose files have changed, gone or left `paths`."""
    embeddings: EmbedderChoice = "auto"
    chunk_size: int = Field(default=1000, ge=20, le=8000)
    chunk_overlap: int | None = Field(default=None, ge=0)
    store: Annotated[StoreSettings, BeforeValidator(_as_store)] = StoreSettings()

    @model_validator(mode="after")
    def _check_overlap(self) -> Self:
        if (self.chunk_overlap or 0) > self.chunk_size // 2:
            raise Fault(f"this may be at most half of chunk_size, so {self.chunk_size // 2}.", "chunk_overlap")
        return self


class ToolSearchSettings(Section):
    embeddings: EmbedderChoice = "auto"


class KnowledgeKeys(Section):
    """The top-level keys about knowledge bases and tool search."""

    knowledge: dict[str, KnowledgeSettings] = {}
    tool_search: ToolSearchSettings = ToolSearchSettings()
