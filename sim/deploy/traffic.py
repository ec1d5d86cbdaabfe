"""The workload of an imported scenario: a benchmark's own, one that fits the metrics, or else an example."""

from sim.deploy.draft import ASSUMED, Draft
from sim.deploy.evidence import Evidence, Given
from sim.deploy.metrics import Observed
from sim.physics.kv import engine_layout
from sim.physics.ledger import memory_ledger
from sim.spec.fields import MAX_REQUESTS

_REQUESTS = 1000
_EXAMPLE = {"prefix_tokens": 6000, "suffix_tokens": 200, "output_tokens": 250}
_PATTERN = (
    "Metrics give the rate, the lengths and the hits, but not the pattern of reuse. Prompts are taken to share equal "
    "prefixes at random, as many as give the observed hits. What a larger cache would hit is unknown: for that, use a "
    "request log, as workload: {kind: trace, path: FILE}."
)


def read_traffic(evidence: Evidence, observed: Observed | None, longest_tokens: int | None, draft: Draft) -> None:
    if evidence.workload:
        for key, value in evidence.workload.value.items():
            draft.set(f"workload.{key}", evidence.workload._replace(value=value))
        return
    scenario = draft.scenario()
    replicas, layout = scenario.serving.replicas, engine_layout(scenario)
    hbm_bytes = memory_ledger(scenario.model, scenario.hardware, scenario.serving).capacity_bytes * replicas
    values: dict[str, tuple[object, str]] = {"kind": ("shared_prefix", ASSUMED)}
    if observed:
        source, hits = f"{evidence.scrapes[-1].file}: its counters", observed["hit_rate"] or 0.0
        prompt = max(1, round(observed["prompt_tokens"]))
        prefix = min(round(prompt * hits), prompt - 1)
        lengths = {
            "prefix_tokens": prefix,
            "suffix_tokens": prompt - prefix,
            "output_tokens": max(1, round(observed["output_tokens"])),
        }
        # HBM keeps a prefix with the rest of its requests. Where a tier has hits, HBM holds only its own share of them.
        fills = hits / max(hits - observed["tier_hit_rate"], hits / 20) if observed["tier_hit_rate"] and hits else 0.1
        draft.assumed.append(_PATTERN)
    else:
        scale = min(1.0, (longest_tokens or scenario.model.context_tokens or 10**6) / sum(_EXAMPLE.values()))
        lengths, source, fills = {key: max(1, int(tokens * scale)) for key, tokens in _EXAMPLE.items()}, ASSUMED, 3
        draft.assumed.append(
            "The traffic is only an example, with three times as many prefixes as HBM holds, and the verdict is no "
            "better than it. Import two metrics pages too, or use a request log, as "
            "workload: {kind: trace, path: FILE}."
        )
    held = hbm_bytes / layout.bytes(sum(lengths.values()))
    values["prefixes"] = (min(max(1, round(fills * held)), MAX_REQUESTS), ASSUMED)
    values |= {key: (tokens, source) for key, tokens in lengths.items()} | {"requests": (_REQUESTS, ASSUMED)}
    if observed and observed["requests_per_s"]:
        values["rate"] = (float(f"{observed['requests_per_s'] * replicas:.4g}"), source)
        if replicas > 1:
            draft.assumed.append(
                f"The metrics are those of one replica, and each of the {replicas} has the same traffic."
            )
    else:
        values["rate"] = (0.5 * replicas, ASSUMED)
        if observed:
            draft.assumed.append(
                "The rate is a guess: give two pages of metrics, or --interval for the time that the counters cover."
            )
    for key, (value, origin) in values.items():
        draft.set(f"workload.{key}", Given(value, origin))
    draft.set("warmup", Given("auto", "measure once the caches have settled"))
