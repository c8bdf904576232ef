"""What each host and model accepts. Adapters read a `ModelProfile`, and never look at a name themselves."""

import re
from dataclasses import dataclass
from fnmatch import fnmatchcase

from requisite_hub._runtime.codec import Json
from requisite_hub.config.providers import ModelProfile, ProviderSettings

_OPENAI = "openai/* openai-chat/* azure/* bedrock/*"
_OLDER_CLAUDE = "claude-3* claude-*-4 claude-*-4-[015]* claude-*-4-2025*"
_GRADED = ["low", "medium", "high"]

PROFILES: list[tuple[str, str, Json]] = [
    # Each row has patterns of `host/adapter`, patterns of models, and what holds for those. Later rows win.
    # A model's name is matched in lower case, without its maker's prefix, and with dashes for dots.
    # A pattern with a slash is matched against the whole name.
    #
    # The four APIs
    ("*/chat", "*", {"urls": ["image"]}),
    ("*/responses", "*", {"inputs": ["image", "pdf"]}),
    ("*/anthropic", "*", {"inputs": ["image", "pdf"], "repeated_call_ids": False, "most_unions": 16}),
    ("*/gemini", "*", {"unsigned_calls": "placeholder"}),
    ("*/gemini", "gemini-2* gemma*", {"unsigned_calls": "as_is"}),
    # Claude. The version of the API that the SDK asks for has no temperature.
    ("*", "claude-*", {"moved_thinking": False}),
    ("*", "claude-3* claude-*-4*", {"moved_thinking": True}),
    ("*/anthropic", "claude-*", {"temperature": False, "efforts": [*_GRADED, "xhigh", "max"]}),
    ("*/anthropic", "claude-*-4-6*", {"efforts": [*_GRADED, "max"]}),
    ("*/anthropic", "claude-fable* claude-mythos* claude-opus-5-[5-9]* claude-sonnet-5-[5-9]*", {"required": False}),
    ("*/anthropic", _OLDER_CLAUDE, {"adaptive_thinking": False, "efforts": ["none", *_GRADED]}),
    ("*/anthropic", _OLDER_CLAUDE, {"required_while_reasoning": False}),
    ("*/anthropic", "claude-3* claude-*-4 claude-*-4-0 claude-*-4-2025*", {"output_schema": False}),
    ("bedrock*/anthropic", "*", {"output_schema": False, "bearer": True, "urls": []}),
    ("vertex/anthropic", "*", {"urls": []}),
    # OpenAI's models. Only those that reason have encrypted content.
    ("openai/chat openai-chat/* azure/chat", "*", {"max_completion_tokens": True, "inputs": ["image", "pdf"]}),
    ("openai/chat openai-chat/* azure/chat", "*audio*", {"inputs": ["audio"]}),
    ("*/responses", "gpt-3* gpt-4* gpt-5-chat* gpt-oss* deepseek* llama* mistral*", {"encrypted_reasoning": False}),
    (_OPENAI, "gpt-[5-9]* o[1-9]*", {"temperature_while_reasoning": False, "reasons_by_default": True}),
    (_OPENAI, "gpt-5-[1-4] gpt-5-[1-4]-2* gpt-5-4-mini* gpt-5-4-nano*", {"reasons_by_default": False}),
    (_OPENAI, "gpt-3* gpt-4* gpt-5-chat*", {"efforts": [], "reasons_by_default": False}),
    ("openai/chat openai-chat/* azure/chat", "gpt-5-[6-9]* gpt-[6-9]*", {"tools_while_reasoning": False}),
    # Hosts of other models
    ("bedrock/chat cerebras/* cohere/* deepseek/chat groq/* huggingface/*", "*", {"inputs": ["image"]}),
    ("lmstudio/* ollama/* together/* xai/chat", "*", {"inputs": ["image"]}),
    ("cerebras/* lmstudio/* ollama/*", "*", {"urls": []}),
    ("cohere/* ollama/chat", "*", {"tool_choice_none": False}),
    ("cerebras/* groq/*", "*", {"max_completion_tokens": True}),
    ("cerebras/* groq/*", "gpt-oss*", {"efforts": _GRADED}),
    ("cohere/*", "*", {"stream_options": False, "efforts": ["none", "high"]}),
    ("deepseek/chat", "*", {"output_schema": False, "missing_reasoning_content": False}),
    ("deepseek/chat", "*", {"repeated_call_ids": False}),
    ("custom/chat", "deepseek-v[4-9]* deepseek-reasoner", {"missing_reasoning_content": False}),
    ("deepseek/*", "deepseek-v[4-9]* deepseek-reasoner", {"reasons_by_default": True}),
    ("deepseek/*", "*", {"required_while_reasoning": False}),
    ("mistral/*", "*", {"short_call_ids": True, "stream_options": False, "user_after_tool": False}),
    ("mistral/*", "*", {"efforts": ["none", "high"], "pdf_part": "document_url", "urls": ["image", "pdf"]}),
    ("openrouter/* requesty/chat", "*", {"urls": ["image", "pdf"]}),
    ("requesty/chat", "*", {"pdf_part": "input_file"}),
    ("requesty/chat", "openai/*", {"inputs": ["image", "audio"]}),  # Its `openai-responses/` models take PDFs.
    ("xai/*", "grok-3 grok-4 grok-4-0709 grok-4-fast*", {"efforts": []}),
    ("xai/*", "grok-3-mini*", {"efforts": ["low", "high"]}),
]

_QUIRKS: dict[str, Json] = {
    "bearer": {"bearer": True},
    "max_completion_tokens": {"max_completion_tokens": True},
    "no_stream_options": {"stream_options": False},
    "short_call_ids": {"short_call_ids": True},
}
_MAKER = re.compile(r"^(.*/|([a-z]+\.)+)")


@dataclass(frozen=True)
class Lesson:
    """What a refusal shows about a model that the table does not know, such as an Azure deployment."""

    said: str
    """A pattern of the provider's words."""
    changes: Json
    lasting: bool = True
    """False if it may hold for this request alone."""


LESSONS = [
    Lesson(r"encrypted content is not supported", {"encrypted_reasoning": False}),
    Lesson(r"reasoning\.summary|reasoning summaries", {"reasoning_summary": False}),
    Lesson(r"cache_control", {"cache_control": False}),
    Lesson(r"stream_options", {"stream_options": False}),
    Lesson(r"use .?max_completion_tokens", {"max_completion_tokens": True}),
    Lesson(
        r"temperature.{0,60}(not|n't|deprecated|only)|(unsupported|invalid) \w*:? ?.?temperature",
        {"default_temperature": False},
    ),
    Lesson(r"function tools with reasoning", {"tools_while_reasoning": False}),
    Lesson(
        r"reasoning_content.{0,60}(passed back|missing)|missing .?reasoning_content",
        {"missing_reasoning_content": False},
    ),
    Lesson(r"role .user. after role .tool.", {"user_after_tool": False}),
    Lesson(r"duplicate.{0,40}(call|tool.use)|ids must be unique", {"repeated_call_ids": False}),
    Lesson(r"tool.choice", {"tool_choice_none": False}),
    Lesson(r"adaptive thinking is not supported", {"adaptive_thinking": False}),
    Lesson(r"bound to a different conversation", {"moved_thinking": False}),
    Lesson(r"missing.{0,3}thought.signature", {"unsigned_calls": "placeholder"}),
    Lesson(r"thought.signature", {"unsigned_calls": "text"}, lasting=False),
    Lesson(r"schema|grammar|response_format|output_config\.format", {"output_schema": False}, lasting=False),
    # A file from a tool stays in the history, so one that is refused would otherwise end the conversation for good.
    Lesson(r"", {"result_files": False}, lasting=False),
]
REFUSED_REASONING = re.compile(
    r"signature|encrypted.content.{0,80}(verified|decrypted)|invalid_encrypted|reasoning (input )?item|type .reasoning."
    r"|thinking.{0,40}cannot be modified",
    re.IGNORECASE,
)
"""The provider will not take back reasoning that it signed, as after a change of account or model."""


def matches(name: str, patterns: str) -> bool:
    """Says whether a name fits any of some patterns with spaces between them."""
    return any(fnmatchcase(name, pattern) for pattern in patterns.split())


def profile_of(host: str, adapter: str, model: str, settings: ProviderSettings) -> ModelProfile:
    """Returns the table's profile for a model, under what the provider's entry says."""
    family = _MAKER.sub("", model.lower()).replace(".", "-").replace("@", "-")
    fields: Json = {}
    for hosts, models, facts in PROFILES:
        name = model.lower() if "/" in models else family
        if matches(f"{host}/{adapter}", hosts) and matches(name, models):
            fields |= facts
    for quirk in settings.quirks:
        fields |= _QUIRKS[quirk]
    for pattern, stated in settings.accepts.items():
        if fnmatchcase(model, pattern):
            fields |= stated.model_dump(exclude_unset=True)
    return ModelProfile(**fields)
