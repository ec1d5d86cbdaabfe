"""A workload as a Mooncake-style trace: lengths, times and numbered blocks, with no text."""

import json
from collections.abc import Iterator

from sim.inputs.workload.request import Segment, Workload


def export_lines(workload: Workload, block: int) -> Iterator[str]:
    """Blocks are numbered as they first appear, so an id says nothing about its content."""
    first_ids: dict[Segment, int] = {}
    unused = 0
    for request in workload.requests:
        chain = []
        segment = request.content
        while segment is not None:
            chain.append(segment)
            segment = segment.parent
        ids: list[int] = []
        for segment in reversed(chain):
            blocks = segment.end // block - len(ids)
            if segment not in first_ids:
                first_ids[segment], unused = unused, unused + blocks
            ids += range(first_ids[segment], first_ids[segment] + blocks)
        whole = request.prompt_tokens // block
        known, answer = ids[:whole], ids[whole:]
        own = -(-request.prompt_tokens // block) - len(known)
        record = {
            "timestamp": round(request.arrival_s * 1e3, 3),
            "input_length": request.prompt_tokens,
            "output_length": request.output_tokens,
            "hash_ids": [*known, *range(unused, unused + own)],
            "block_tokens": block,
        }
        unused += own
        yield json.dumps(record | ({"answer_ids": answer} if answer else {})) + "\n"
