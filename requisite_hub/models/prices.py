"""What a turn costs: by the provider's `prices`, or else by the table that genai-prices carries offline."""

from collections.abc import Callable
from datetime import UTC, datetime
from fnmatch import fnmatchcase

from requisite_hub.config.providers import Price, ProviderSettings
from requisite_hub.models.messages import Usage

Tariff = Callable[[Usage], float]


def tariff(settings: ProviderSettings, model: str) -> Tariff | None:
    """None if the price is not known. The first call that needs the table is slow."""
    for pattern, price in settings.prices.items():
        if fnmatchcase(model, pattern):
            return lambda usage: _stated(price, usage)
    if not settings.priced_as:
        return None
    import genai_prices
    from genai_prices.data_snapshot import get_snapshot

    try:
        _, listed = get_snapshot().find_provider_model(model, None, settings.priced_as, None)
    except LookupError:
        return None

    def cost(usage: Usage) -> float:
        counts = genai_prices.Usage(
            input_tokens=max(usage.input_tokens, usage.cache_read_tokens + usage.cache_write_tokens),
            output_tokens=usage.output_tokens,
            cache_read_tokens=usage.cache_read_tokens,
            cache_write_tokens=usage.cache_write_tokens,
        )
        return float(listed.get_prices(datetime.now(UTC)).calc_price(counts)["total_price"])

    # The table also lists models without a price for tokens.
    return cost if cost(Usage(1000, 1000)) or model.endswith(":free") else None


def _stated(price: Price, usage: Usage) -> float:
    read, written = usage.cache_read_tokens, usage.cache_write_tokens
    return (
        max(usage.input_tokens - read - written, 0) * price.input
        + read * (price.input if price.cache_read is None else price.cache_read)
        + written * (price.input if price.cache_write is None else price.cache_write)
        + usage.output_tokens * price.output
    ) / 1e6
