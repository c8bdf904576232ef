"""What a turn costs: by the provider's `prices`, or else by the table that genai-prices carries offline."""

import bisect
from collections.abc import Callable
from datetime import UTC, datetime
from decimal import Decimal
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

from requisite_hub.config.providers import Price, ProviderSettings
from requisite_hub.models.identity import ByIdentity
from requisite_hub.models.messages import Usage

Tariff = Callable[[Usage], float]


def tariff(settings: ProviderSettings, model: str) -> Tariff | None:
    """None if the price is not known. The first call that needs the table is slow."""
    for pattern, price in settings.prices.items():
        if fnmatchcase(model, pattern):
            return lambda usage: _stated(price, usage)
    if not settings.priced_as:
        return None
    from genai_prices.data_snapshot import get_snapshot

    try:
        _, listed = get_snapshot().find_provider_model(model, None, settings.priced_as, None)
    except LookupError:
        return None

    known = ByIdentity(_tiers)

    def cost(usage: Usage) -> float:
        cached = usage.cache_read_tokens + usage.cache_write_tokens
        sent = max(usage.input_tokens, cached)
        # A price may change with the date or the hour.
        starts, tiers = known(listed.get_prices(datetime.now(UTC)))
        rates = tiers[bisect.bisect_left(starts, sent)]
        return float(
            rates.request
            + rates.input * (sent - cached)
            + rates.cache_read * usage.cache_read_tokens
            + rates.cache_write * usage.cache_write_tokens
            + rates.output * usage.output_tokens
        )

    # The table also lists models without a price for tokens.
    return cost if cost(Usage(1000, 1000)) or model.endswith(":free") else None


class _Rates(NamedTuple):
    """Dollars for one of each."""

    request: Decimal
    input: Decimal
    cache_read: Decimal
    cache_write: Decimal
    output: Decimal


def _tiers(prices: Any) -> tuple[list[int], list[_Rates]]:
    """Returns the numbers of input tokens above which the rates change, and the rates up to and beyond each.

    The library takes a sixth of a turn for one sum. Within a tier its sums are linear, so it is asked only for rates.
    """
    starts = sorted({tier.start for price in vars(prices).values() for tier in getattr(price, "tiers", ())})
    return starts, [_rates(prices, start + 1) for start in (0, *starts)]


def _rates(prices: Any, sent: int) -> _Rates:
    import genai_prices

    def total(**counts: int) -> Decimal:
        return Decimal(prices.calc_price(genai_prices.Usage(**{"input_tokens": sent, **counts}))["total_price"])

    base = total()
    plain = total(input_tokens=sent + 1) - base
    return _Rates(
        request=base - plain * sent,
        input=plain,
        cache_read=total(input_tokens=sent + 1, cache_read_tokens=1) - base,
        cache_write=total(input_tokens=sent + 1, cache_write_tokens=1) - base,
        output=total(output_tokens=1) - base,
    )


def _stated(price: Price, usage: Usage) -> float:
    read = usage.cache_read_tokens
    written = usage.cache_write_tokens
    return (
        max(usage.input_tokens - read - written, 0) * price.input
        + read * (price.input if price.cache_read is None else price.cache_read)
        + written * (price.input if price.cache_write is None else price.cache_write)
        + usage.output_tokens * price.output
    ) / 1e6
