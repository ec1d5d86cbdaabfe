"""A provider's prompt-caching terms."""

from pathlib import Path

from pydantic import Field

from sim.errors import InputError, quoted, suggest
from sim.spec import catalog
from sim.spec.document import Document
from sim.spec.fields import Amount, Count, CountOrZero, Seconds, Spec


class Lifetime(Spec):
    ttl_s: Seconds = Field(alias="ttl")
    write: Amount = Field(1, description="Price of a written token, in input prices.")


class Terms(Spec):
    name: str
    date: str = Field("undated", description="When the terms were read.")
    source: str = "assumption"
    input_usd_per_million: Amount
    output_usd_per_million: Amount
    read: Amount = Field(description="Price of a token read from the cache, in input prices.")
    storage_usd_per_million_hours: Amount = 0
    lifetimes: tuple[Lifetime, ...] = Field(min_length=1, description="What the customer may choose from.")
    refresh: bool = Field(True, description="Whether a hit renews the lifetime.")
    min_tokens: CountOrZero = Field(0, description="Shorter prefixes are neither written nor read.")
    block_tokens: Count = Field(1, description="Prefixes are cached in steps of this length.")
    writes_shared_only: bool = Field(
        False, description="The customer creates caches, and does so only for content that is sent again."
    )


def load_terms(reference: str | Path) -> Terms:
    """Terms by catalog name or YAML path."""
    path = catalog.locate(catalog.TERMS, str(reference), Path())
    if path is None:
        hint = suggest(reference, catalog.names(catalog.TERMS))
        raise InputError(f"terms {quoted(str(reference))} are neither in the catalog nor a file; {hint}")
    document = Document.read(path)
    return document.validate(Terms, {"name": path.stem} | document.data)
