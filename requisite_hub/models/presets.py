"""The providers that need no config. Each is what an entry under `providers` would say."""

from requisite_hub._runtime.codec import Json

_OPENAI: Json = {
    "base_url": "${OPENAI_BASE_URL:-https://api.openai.com/v1}",
    "key_variables": "OPENAI_API_KEY",
    "default_model": "gpt-6-luna",
    "priced_as": "openai",
}
_BEDROCK = "https://bedrock-mantle.${AWS_REGION}.api.aws"
VERTEX = "https://aiplatform.googleapis.com"

PRESETS: dict[str, Json] = {
    "openai": {**_OPENAI, "adapter": "responses"},
    "openai-chat": _OPENAI,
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
    "bedrock": {
        "base_url": f"{_BEDROCK}/v1",
        "key_variables": "AWS_BEARER_TOKEN_BEDROCK",
        "priced_as": "aws",
        "cache": "*anthropic.*",
    },
    "bedrock-anthropic": {
        "adapter": "anthropic",
        "base_url": f"{_BEDROCK}/anthropic",
        "key_variables": "AWS_BEARER_TOKEN_BEDROCK",
        "priced_as": "aws",
        "cache": "*",
    },
    "vertex": {
        "base_url": f"${{GOOGLE_VERTEX_BASE_URL:-{VERTEX}}}",
        "identity": "google",
        "default_model": "gemini-3.8-flash",
        "priced_as": "google",
        "cache": "claude-*",
    },
    "cerebras": {
        "base_url": "https://api.cerebras.ai/v1",
        "key_variables": "CEREBRAS_API_KEY",
        "priced_as": "cerebras",
    },
    "cohere": {
        "base_url": "https://api.cohere.ai/compatibility/v1",
        "key_variables": ["CO_API_KEY", "COHERE_API_KEY"],
        "priced_as": "cohere",
    },
    "deepseek": {"base_url": "https://api.deepseek.com", "key_variables": "DEEPSEEK_API_KEY", "priced_as": "deepseek"},
    "groq": {
        "base_url": "https://api.groq.com/openai/v1",
        "key_variables": "GROQ_API_KEY",
        "default_model": "openai/gpt-oss-120b",
        "priced_as": "groq",
    },
    "huggingface": {"base_url": "https://router.huggingface.co/v1", "key_variables": "HF_TOKEN"},
    "lmstudio": {"base_url": "${LMSTUDIO_BASE_URL:-http://localhost:1234/v1}", "api_key": "${LM_API_TOKEN:-}"},
    "mistral": {
        "base_url": "https://api.mistral.ai/v1",
        "key_variables": "MISTRAL_API_KEY",
        "priced_as": "mistral",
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
    "xai": {"base_url": "https://api.x.ai/v1", "key_variables": "XAI_API_KEY", "priced_as": "x-ai"},
}

ROUTES: dict[str, list[tuple[str, str, str]]] = {
    # For hosts with several APIs: patterns of models, their adapter, and their path in place of `/v1`. The first wins.
    "bedrock": [
        ("*anthropic.*", "anthropic", "/anthropic"),
        ("*openai.gpt-[5-9]*", "responses", "/openai/v1"),
        ("*google.gemma-[4-9]* *xai.*", "chat", "/openai/v1"),
    ],
    "vertex": [("claude-*", "anthropic", "/v1"), ("*", "gemini", "/v1")],
}

_AWS = "AWS_ACCESS_KEY_ID AWS_PROFILE AWS_WEB_IDENTITY_TOKEN_FILE AWS_CONTAINER_CREDENTIALS_*"
IDENTITIES: dict[str, tuple[str, str]] = {
    # A preset that has no key signs in to its cloud if one of these variables is set.
    "azure": ("azure", "AZURE_CLIENT_ID AZURE_TOKEN_CREDENTIALS IDENTITY_ENDPOINT"),
    "bedrock": ("aws", _AWS),
    "bedrock-anthropic": ("aws", _AWS),
}

OTHER_NAMES = {
    # What Requisite and other libraries call a preset. These are only for the hint.
    "azure_openai": "azure",
    "azure-openai": "azure",
    "claude": "anthropic",
    "google": "gemini",
    "google_genai": "gemini",
    "google-gla": "gemini",
    "google_vertexai": "vertex",
    "vertex_ai": "vertex",
    "vertexai": "vertex",
    "aws": "bedrock",
    "aws_bedrock": "bedrock",
    "grok": "xai",
    "hf": "huggingface",
    "together_ai": "together",
}
