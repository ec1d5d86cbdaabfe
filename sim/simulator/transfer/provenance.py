"""Which source each cached token of a prompt counts for."""

from collections.abc import Sequence
from dataclasses import dataclass

from sim.simulator.cache.index import Extent


@dataclass(slots=True)
class Provenance:
    hbm_tokens: int
    loaded_tokens: list[tuple[str, int]]  # by source
    lossy_tokens: int


def attribute(
    hit: int, fetched: list[Extent], loaded: Sequence[Extent], staged: list[Extent], lossy: int
) -> Provenance:
    """KV counts for the source that it first came from for this request.

    That is so for what was `fetched` into HBM before the request hit it, and what was `staged`
    before it was `loaded`.
    """
    parts = _parts_within(fetched, 0, hit) if fetched else []
    hbm_tokens = hit - sum([tokens for _, tokens in parts])
    for extent in loaded:
        from_below = _parts_within(staged, extent.start, extent.end) if staged else []
        own_tokens = extent.end - extent.start - sum([tokens for _, tokens in from_below])
        parts += from_below
        parts.append((extent.source.name, own_tokens))
    return Provenance(hbm_tokens, parts, lossy)


def _parts_within(extents: list[Extent], first: int, last: int) -> list[tuple[str, int]]:
    """Return the tokens from `first` to `last` that each extent's source has, counting none
    twice.
    """
    parts = []
    position = first
    for extent in sorted(extents, key=lambda extent: extent.start):
        start = max(extent.start, position)
        end = min(extent.end, last)
        if start < end:
            parts.append((extent.source.name, end - start))
            position = end
    return parts
