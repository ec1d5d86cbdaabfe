"""The reuse in sessions whose log has token counts and no text."""

from array import array
from itertools import count, islice

from msgspec.structs import replace

from sim.inputs.workload.traces.chains import Chains
from sim.inputs.workload.traces.reader import Row

BLOCK_TOKENS = 16
ASSUMED = (
    "with counts and no text, taken to extend their session's last prompt, or else to begin with "
    "as much of it, or of one common prefix, as the log says was cached"
)


def with_session_content(rows: list[Row], restarts: frozenset[int] = frozenset()) -> list[Row]:
    """The rows of a session are in order.

    `restarts` are the positions of those whose history was replaced.
    """
    chains, fresh = Chains(BLOCK_TOKENS), count(-1, -1)
    # A session's blocks, and how many of them were its prompt.
    latest: dict[str | None, tuple[array[int], int]] = {}
    result = []
    for position, row in enumerate(rows):
        blocks, cached = (
            row.prompt_tokens // BLOCK_TOKENS,
            (row.billed.read_tokens if row.billed else 0) // BLOCK_TOKENS,
        )
        if row.session not in latest or row.session is None:
            ids = array("q", range(min(cached, blocks)))
        else:
            ids, last_prompt = latest[row.session]
            extends = blocks >= last_prompt and position not in restarts
            # An answer that does not fit the next prompt has lost its reasoning there.
            ids = ids[
                : min(cached, blocks)
                if not extends
                else len(ids)
                if len(ids) <= blocks
                else last_prompt
            ]
        ids.extend(
            islice(fresh, (row.prompt_tokens + row.output_tokens) // BLOCK_TOKENS - len(ids))
        )
        latest[row.session] = (ids, blocks)
        result.append(replace(row, content=chains.add(ids)))
    return result
