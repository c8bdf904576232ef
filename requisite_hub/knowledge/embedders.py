"""Turns an `embeddings` setting into an embedder."""

from requisite_hub.config.loading import Config
from requisite_hub.errors import ConfigError
from requisite_hub.knowledge import local
from requisite_hub.knowledge.embedder import Embedder

SWITCH = "REQUISITE_HUB_EMBEDDINGS"
"""Set to `off`, it makes `auto` mean keywords alone."""


def embedder_for(wanted: Embedder | str | None, config: Config | None = None) -> Embedder | None:
    """`auto` is the local model if its extra is installed. Nothing is loaded or sent yet."""
    if wanted is None or isinstance(wanted, Embedder):
        return wanted
    config = config or Config.empty()
    if wanted == "auto":
        switched_off = config.variables.get(SWITCH, "").lower() in ("off", "0", "false", "no")
        return local.LocalEmbedder() if local.installed() and not switched_off else None
    if wanted == "off":
        return None
    provider, colon, model = str(wanted).partition(":")
    if provider == "fastembed":
        return local.LocalEmbedder(model or local.DEFAULT_MODEL)
    if not colon:
        raise ConfigError(f"{wanted!r} is no embedder. Give auto, off, fastembed, PROVIDER:MODEL or an Embedder.")
    from requisite_hub.knowledge.hosted import hosted_embedder

    return hosted_embedder(provider, model, config)
