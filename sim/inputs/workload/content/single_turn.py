"""Generators whose requests do not wait for each other."""

import numpy as np

from sim.errors import BadKey
from sim.inputs.spec.fields import MAX_REQUESTS
from sim.inputs.spec.workload import Batch, Rag, SharedPrefix
from sim.inputs.workload.content.common import CommonText
from sim.inputs.workload.request import Request, Segment, Workload
from sim.inputs.workload.sampling import Streams, zipf_weights


def check_size(requests: int, key: str) -> None:
    if requests > MAX_REQUESTS:
        raise BadKey(
            key, f"makes {requests:,} requests, past the limit of {MAX_REQUESTS:,}; lower it"
        )


def _requests(
    times: list[float], contents: list[Segment], suffixes: list[int], outputs: list[int]
) -> list[Request]:
    rows = enumerate(zip(times, contents, suffixes, outputs, strict=True))
    return [
        Request(time, max(1, content.end + suffix), output, content, i)
        for i, (time, content, suffix, output) in rows
    ]


def shared_prefix(spec: SharedPrefix, streams: Streams, common: CommonText) -> Workload:
    if spec.prefix_tokens.typical + spec.suffix_tokens.typical == 0:
        raise BadKey(
            "suffix_tokens", "with no prefix either, the prompts are empty; give one a length"
        )
    size, each = spec.sessions, spec.prompts_per_prefix or 1
    if spec.prefixes * each > MAX_REQUESTS:
        raise BadKey(
            "prompts_per_prefix",
            f"makes a pool past the limit of {MAX_REQUESTS:,} prompts; lower it",
        )
    picks, lengths = (
        _picks(spec, streams, common),
        common.lengths("prefix", spec.prefix_tokens, spec.prefixes),
    )
    contents = [common.text(None, pick // each, lengths[pick // each]) for pick in picks]
    if spec.prompts_per_prefix:
        questions = common.lengths("suffix", spec.suffix_tokens, spec.prefixes * each)
        contents = [
            common.text(prefix, pick, questions[pick])
            for prefix, pick in zip(contents, picks, strict=True)
        ]
    requests = _requests(
        streams.arrivals(spec, size),
        contents,
        [0] * size
        if spec.prompts_per_prefix
        else streams.counts("suffix", spec.suffix_tokens, size),
        streams.counts("output", spec.output_tokens, size, least=1),
    )
    return Workload(requests, spec.concurrency)


def _picks(spec: SharedPrefix, streams: Streams, common: CommonText) -> list[int]:
    """Return each request's place in the pool, in which the prompts of one prefix follow each
    other.
    """
    size, each = spec.sessions, spec.prompts_per_prefix or 1
    if spec.order in ("cyclic", "shuffled"):
        picks = (np.arange(size) + (streams.first or 0)) % (spec.prefixes * each)
        return list(
            (
                common.shuffle(spec.prefixes * each)[picks] if spec.order == "shuffled" else picks
            ).tolist()
        )
    weights = zipf_weights(spec.prefixes, spec.zipf_exponent) if spec.order == "zipf" else None
    prefixes = streams.stream("order").choice(spec.prefixes, size, p=weights)
    return list((prefixes * each + streams.stream("question").integers(each, size=size)).tolist())


def batch(spec: Batch, streams: Streams) -> Workload:
    size = spec.items * spec.questions
    check_size(size, "items")
    core = Segment(None, streams.counts("core", spec.core_tokens, 1)[0])
    items = [
        Segment(core, tokens)
        for tokens in streams.counts("item", spec.item_tokens, spec.items, least=1)
    ]
    requests = _requests(
        [0.0] * size,
        [items[i // spec.questions] for i in range(size)],
        streams.counts("question", spec.question_tokens, size),
        streams.counts("output", spec.output_tokens, size, least=1),
    )
    if spec.order == "random":
        requests = [requests[i] for i in streams.stream("order").permutation(size).tolist()]
    return Workload(requests)


def rag(spec: Rag, streams: Streams, common: CommonText) -> Workload:
    size = spec.sessions
    if size * spec.documents_per_request > 4 * MAX_REQUESTS:
        raise BadKey(
            "requests",
            f"retrieves more than the limit of {4 * MAX_REQUESTS:,} documents in all; lower it",
        )
    system = common.system_prompt(spec.system_tokens)
    lengths = common.lengths("document", spec.document_tokens, spec.documents, least=1)
    contents = []
    for picks in _retrievals(spec, streams):
        content = system
        for document in picks:
            content = common.text(content, document, lengths[document])
        contents.append(content)
    requests = _requests(
        streams.arrivals(spec, size),
        contents,
        streams.counts("question", spec.question_tokens, size, least=1),
        streams.counts("output", spec.output_tokens, size, least=1),
    )
    return Workload(requests, spec.concurrency)


def _retrievals(spec: Rag, streams: Streams) -> list[list[int]]:
    """Distinct documents for each request.

    A repeated draw takes the next document in popularity.
    """
    weights = zipf_weights(spec.documents, spec.zipf_exponent)
    draws = streams.stream("retrieval").choice(
        spec.documents, (spec.sessions, spec.documents_per_request), p=weights
    )
    retrievals = []
    for row in draws.tolist():
        picks: dict[int, None] = {}
        for document in row:
            while document in picks:
                document = (document + 1) % spec.documents
            picks[document] = None
        retrievals.append(list(picks))
    return retrievals
