"""The providers that need no config. Each is what an entry under `providers` would say."""

from requisite_hub._runtime.codec import Json

_OPENAI: Json = {
    "base_url": "${OPENAI_BASE_URL:-https://api.openai.com/v1}",
    "key_variables": "OPENAI_API_KEY",
    "default_model": "gpt-6-luna",
    "priced_as": "openai",
}
_BEDROCK = "https://bedrock-mantle.${AWS_REGION}.api.aws"

PRESETS: dict[str, Json] = {
    "openai": {**_OPENAI, "adapter": "responses"},
    "openai-chat": {**_OPENAI, "quirks": ["max_completion_tokens"]},
    "anthropic": {
        "adapter": "anthropic",
        "base_url": "${ANTHROPIC_BASE_URL:-https://api.anthropic.com}",
        "key_variables": "ANTHROPIC_API_KEY",
        "default_model": "claude-sonnet-5-6",
        "priced_as": "anthropic",
        "cache": "*",
    },
    "gemini": {
        "adapter": "gemini",
        "base_url": "${GOOGLE_GEMINI_BASE_URL:-https://generativelanguage.googleapis.com}",
        "key_variables": ["GEMINI_API_KEY", "GOOGLE_API_KEY"],
        "default_model": "gemini-3.8-flash",
        "priced_as": "google",
    },
    "azure": {
        "adapter": "responses",
        "base_url": "${AZURE_OPENAI_ENDPOINT}/openai/v1",
        "key_variables": "AZURE_OPENAI_API_KEY",
        "priced_as": "azure",
    },
    "bedrock": {"base_url": f"{_BEDROCK}/openai/v1", "key_variables": "AWS_BEARER_TOKEN_BEDROCK", "priced_as": "aws"},
    "bedrock-anthropic": {
        "adapter": "anthropic",
        "base_url": f"{_BEDROCK}/anthropic",
        "key_variables": "AWS_BEARER_TOKEN_BEDROCK",
        "priced_as": "aws",
        "cache": "*",
        "quirks": ["bearer"],
    },
    "cohere": {
        "base_url": "https://api.cohere.ai/compatibility/v1",
        "key_variables": ["CO_API_KEY", "COHERE_API_KEY"],
        "priced_as": "cohere",
    },
    "groq": {
        "base_url": "https://api.groq.com/openai/v1",
        "key_variables": "GROQ_API_KEY",
        "default_model": "openai/gpt-oss-120b",
        "priced_as": "groq",
    },
    "huggingface": {"base_url": "https://router.huggingface.co/v1", "key_variables": "HF_TOKEN"},
    "mistral": {
        "base_url": "https://api.mistral.ai/v1",
        "key_variables": "MISTRAL_API_KEY",
        "priced_as": "mistral",
        "quirks": ["short_call_ids", "no_stream_options"],
    },
    "ollama": {"base_url": "${OLLAMA_BASE_URL:-http://localhost:11434/v1}"},
    "openrouter": {
        "base_url": "https://openrouter.ai/api/v1",
        "key_variables": "OPENROUTER_API_KEY",
        "priced_as": "openrouter",
        "cache": "anthropic/*",
    },
    "requesty": {"base_url": "https://router.requesty.ai/v1", "key_variables": "REQUESTY_API_KEY"},
    "together": {
        "base_url": "https://api.together.xyz/v1",
        "key_variables": "TOGETHER_API_KEY",
        "priced_as": "together",
    },
}
