"""A provider's prompt-caching terms."""

from datetime import UTC, date, datetime, time
from importlib.metadata import version
from pathlib import Path
from typing import Any

from pydantic import Field

from sim.errors import InputError, quoted, suggest
from sim.inputs.spec import catalog
from sim.inputs.spec.document import Document
from sim.inputs.spec.fields import Amount, Count, CountOrZero, Seconds, Spec

_PEAK_HOUR = time(7, tzinfo=UTC)  # for a provider whose prices follow the time of day


class Lifetime(Spec):
    ttl_s: Seconds = Field(alias="ttl")
    write: Amount = Field(1, description="Price of a written token, in input prices.")


class Terms(Spec):
    name: str
    date: str = Field(
        "undated",
        description=(
            "When the terms were read. Listed prices are those of this day, written as 2026-12-25."
        ),
    )
    source: str = "assumption"
    prices_of: str | None = Field(
        None, description="A provider/model, whose listed prices are the defaults."
    )
    input_usd_per_million: Amount
    output_usd_per_million: Amount
    read: Amount = Field(description="Price of a token read from the cache, in input prices.")
    storage_usd_per_million_hours: Amount = 0
    lifetimes: tuple[Lifetime, ...] = Field(
        min_length=1, description="What the customer may choose from."
    )
    refresh: bool = Field(True, description="Whether a hit renews the lifetime.")
    min_tokens: CountOrZero = Field(0, description="Shorter prefixes are neither written nor read.")
    block_tokens: Count = Field(1, description="Prefixes are cached in steps of this length.")
    writes_shared_only: bool = Field(
        False,
        description="The customer creates caches, and does so only for content that is sent again.",
    )


def load_terms(reference: str | Path) -> Terms:
    """Terms by catalog name or YAML path."""
    path = catalog.locate(catalog.TERMS, str(reference), Path())
    if path is None:
        hint = suggest(reference, catalog.names(catalog.TERMS))
        raise InputError(
            f"terms {quoted(str(reference))} are neither in the catalog nor a file; {hint}"
        )
    document = Document.read(path)
    data = {"name": path.stem} | document.data
    return document.validate(
        Terms, _with_listed_prices(data, document) if data.get("prices_of") else data
    )


def _pricing_day(data: dict[str, Any]) -> date:
    """Terms that name no day get the newest listed prices, so that no bill depends on the clock."""
    try:
        return date.fromisoformat(str(data.get("date")))
    except ValueError:
        return date.max


def _with_listed_prices(data: dict[str, Any], document: Document) -> dict[str, Any]:
    """Fill in the prices that the file leaves out from the table that genai-prices ships, which
    needs no network.
    """
    from genai_prices.data_snapshot import get_snapshot

    provider, _, name = str(data["prices_of"]).partition("/")
    try:
        _, model = get_snapshot().find_provider_model(name, None, provider, None)
    except LookupError:
        problem = (
            f"genai-prices has no {quoted(data['prices_of'])}; write provider/model, or upgrade "
            "that package"
        )
        raise document.error(("prices_of",), problem) from None
    prices = model.get_prices(datetime.combine(_pricing_day(data), _PEAK_HOUR))

    def usd(key: str) -> float | None:
        price = getattr(prices, f"{key}_mtok", None)
        # That of short prompts.
        return None if price is None else float(getattr(price, "base", price))

    if not (input_usd := usd("input")):
        raise document.error(
            ("prices_of",), "genai-prices has no input price for it; write the prices in its place"
        )
    listed = {
        "input_usd_per_million": input_usd,
        "output_usd_per_million": usd("output"),
        "read": round((usd("cache_read") or input_usd) / input_usd, 6),
        "source": (
            f"prices: genai-prices {version('genai-prices')}; "
            f"{data.get('source', 'the rest: assumptions')}"
        ),
    }
    if (
        isinstance(lifetimes := data.get("lifetimes"), list)
        and lifetimes
        and isinstance(lifetimes[0], dict)
    ):
        first = {"write": (usd("cache_write") or input_usd) / input_usd} | lifetimes[0]
        data = data | {"lifetimes": [first, *lifetimes[1:]]}
    return listed | data | {"source": listed["source"]}
