"""How long one engine step takes. docs/model.md has the equations.

The arithmetic works on NumPy arrays as on floats, which lets `calibrate` time whole runs at once.
"""

from collections import Counter
from typing import Any

from sim.inputs.spec.connector import IDEAL, ConnectorSpec
from sim.inputs.spec.fields import DTYPE_BYTES
from sim.inputs.spec.hardware import Hardware
from sim.inputs.spec.model import Model
from sim.inputs.spec.serving import Serving
from sim.simulator.physics.attention import kv_parts
from sim.simulator.physics.forward import ForwardPass
from sim.simulator.physics.kv import draft_share, read_copies, read_layout

# vLLM replays a captured graph up to this batch; beyond it the CPU launches each kernel.
_GRAPH_TOKENS = 512


def _least(a: Any, b: Any) -> Any:
    return a - (a > b) * (a - b)


class StepModel:
    def __init__(
        self, model: Model, hardware: Hardware, serving: Serving, connector: ConnectorSpec = IDEAL
    ) -> None:
        performance, speculative = hardware.performance, serving.speculative
        self.reads = read_layout(model, serving)
        self.layers = model.layers
        self.stages = serving.pipeline_parallel
        self.drafted = speculative.tokens if speculative else 0
        self.gain = speculative.tokens_per_step if speculative else 1.0
        self._draft_share = draft_share(model, serving)
        self._budget, self._stage_budget = serving.step_tokens, serving.step_tokens // self.stages
        self._stage_stretch = self.stages * serving.stage_share(model.layers)
        self._groups, self._pads = serving.attention_groups, serving.schedulers > 1
        self._plain = self._groups == self.stages == 1 and not self.drafted
        self._forward = ForwardPass(model, hardware, serving)
        self._by_tokens: dict[int, float] = {}
        # A batch's time without KV, and for each byte.
        self._decode_lines: dict[int, tuple[float, float]] = {}
        # An engine that plans ahead does its work on the CPU while the step before runs.
        self._sequence_s = (
            0.0 if serving.traits.plans_ahead else performance.sequence_s / serving.schedulers
        )
        self._launch_s = model.layers * performance.launch_s
        self._request_s = 0.0 if serving.prompts == "in_process" else performance.request_s
        self.tokenize_s = performance.tokenize_s if serving.prompts == "text" else 0.0
        self._connector_s = connector.step_s + (
            connector.sync_s if self._groups * self.stages > 1 else 0.0
        )
        self._init_attention(model, hardware, serving)
        self._apply_speed(performance.step_speed)

    def _apply_speed(self, step_speed: float) -> None:
        """Scale the parts of a step that `ForwardPass` does not cover."""
        self._sequence_s /= step_speed
        self._launch_s /= step_speed
        self._connector_s /= step_speed
        self._flop_s /= step_speed
        self.kv_byte_s /= step_speed

    def _init_attention(self, model: Model, hardware: Hardware, serving: Serving) -> None:
        performance, parts = hardware.performance, kv_parts(model, serving)
        rate = serving.ranks * hardware.flops.bf16 * performance.attention_flops_share
        narrow = DTYPE_BYTES[serving.kv_dtype] < 2
        share = (
            performance.narrow_attention_bandwidth_share
            if narrow
            else performance.attention_bandwidth_share
        )
        bandwidth = serving.ranks * hardware.hbm.bytes_per_s * share
        by_span = Counter[int]()
        for part in parts:
            by_span[part.prefill_span_tokens] += (
                part.layers * part.prefill_flops // part.tokens_per_entry
            )
        self._pair_flops = by_span.pop(0, 0)
        self._spanned_pair_flops = list(by_span.items())
        self._flop_s = 1 / rate
        # Long contexts are what makes reading costly, so the parts that grow with them set the
        # rate.
        growing = [part for part in parts if not part.read_tokens] or parts
        flops = sum(
            [part.layers * part.decode_flops / part.tokens_per_entry for part in growing], 0.0
        )
        flops_per_byte = flops / sum([part.read_token_bytes for part in growing], 0.0)
        self.kv_byte_s = max(
            read_copies(model, serving) / bandwidth, (1 + self.drafted) * flops_per_byte / rate
        )

    def request_s(self, prompt_tokens: Any) -> Any:
        """Time outside the engine: HTTP, tokenizing, and passing between processes."""
        return self._request_s + self.tokenize_s * prompt_tokens

    def attention_flops(self, start: int, end: int) -> int:
        """Of prefilling positions `start` to `end`, each attending to what it sees before it."""
        flops = self._pair_flops * ((end * (end + 1) - start * (start + 1)) // 2)
        for span, pair_flops in self._spanned_pair_flops:
            low, high = min(start, span), min(end, span)
            filling = (high * (high + 1) - low * (low + 1)) // 2
            flops += pair_flops * (filling + (end - start - (high - low)) * span)
        return flops

    def decode_s(self, sequences: int, kv_bytes: int) -> float:
        """Return the time for every sequence to gain one token, with no prefill.

        The engine asks this most often.
        """
        if (line := self._decode_lines.get(sequences)) is None:
            line = (
                float(self.seconds(sequences, sequences, 0, 0, 0)),
                float(self.decode_slope_s(sequences, 1)),
            )
            self._decode_lines[sequences] = line
        return line[0] + kv_bytes * line[1]

    def seconds(self, tokens: Any, sequences: Any, prefills: Any, flops: Any, kv_bytes: Any) -> Any:
        """One step.

        `prefills` of the `sequences` are prefill chunks, whose attention takes `flops`.

        With speculation, a step without prefill is priced for one token of each sequence, which is
        1 / `gain` of it.
        """
        if not self._plain:
            seconds = self._general_s(tokens, sequences, prefills, flops, kv_bytes)
        else:
            if type(tokens) is not int:
                seconds = self._forward.seconds(tokens, tokens) + self._connector_s
            elif (seconds := self._by_tokens.get(tokens)) is None:
                seconds = self._by_tokens[tokens] = (
                    self._forward.seconds(tokens, tokens) + self._connector_s
                )
            seconds = (
                seconds
                + sequences * self._sequence_s
                + flops * self._flop_s
                + kv_bytes * self.kv_byte_s
            )
        if type(prefills) is int and not prefills:
            return seconds
        # Launching runs ahead of the accelerator, so it costs only what it takes longer.
        late_s = self._launch_s - seconds
        if type(late_s) is float and late_s <= 0:
            return seconds
        return seconds + late_s * ((late_s > 0) & (tokens > _GRAPH_TOKENS) & (prefills > 0))

    def _general_s(
        self, tokens: Any, sequences: Any, prefills: Any, flops: Any, kv_bytes: Any
    ) -> Any:
        """A step with groups of attention, a pipeline or speculation.

        In a pipeline it is one round, in which every micro-batch passes through every stage.
        """
        batches = self._micro_batches(sequences, prefills)
        decoding = sequences - prefills
        verified, prefilled = decoding * (1 + self.drafted), tokens - decoding
        crowding = self._crowding(prefills + (prefills == 0))
        padded = verified + prefilled * (crowding if self._pads else 1)
        seconds = self._forward.seconds((verified + prefilled) / batches, padded / batches)
        seconds = (
            seconds + (sequences * self._sequence_s + flops * crowding * self._flop_s) / batches
        )
        seconds = seconds * self._stage_stretch
        if self._draft_share:
            # The draft layers see every token once, and then each sequence once more for each
            # further draft.
            head_s, drafting = self._forward.head_s, (decoding + (decoding == 0)) / batches
            again_s = (
                self._forward.seconds(drafting, drafting) - head_s
            ) * self._draft_share + head_s
            seconds = seconds * (1 + self._draft_share) + (decoding > 0) * (
                head_s + (self.drafted - 1) * again_s
            )
        seconds = seconds + self._read_s(sequences, batches, kv_bytes) + self._connector_s
        return seconds / (1 + (prefills == 0) * (self.gain - 1))

    def _micro_batches(self, sequences: Any, prefills: Any) -> Any:
        """Chunks of prefill follow each other down a pipeline, but a decoding sequence is in one
        stage at a time.
        """
        return _least(sequences + (prefills > 0) * self.stages, self.stages)

    def _crowding(self, sequences: Any) -> Any:
        """Return the busiest group's load over the mean.

        Groups are idle when there are fewer sequences than groups.
        """
        return 1 + (sequences < self._groups) * (self._groups / sequences - 1)

    def _read_s(self, sequences: Any, batches: Any, kv_bytes: Any) -> Any:
        passes = self._stage_stretch + self.drafted * self._draft_share
        return kv_bytes * self._crowding(sequences) * self.kv_byte_s * passes / batches

    def decode_slope_s(self, sequences: Any, growth_bytes: Any) -> Any:
        """How much longer each token of a run of decode steps takes than the last."""
        if self._plain:
            return growth_bytes * self.kv_byte_s
        return self._read_s(sequences, self._micro_batches(sequences, 0), growth_bytes) / self.gain

    def drain_s(self, start: int, end: int) -> float:
        """Return how long after its step the last chunk of a prompt leaves the pipeline."""
        stages, chunks = self.stages, -(-(end - start) // self._stage_budget)
        flops, kv_bytes = self.attention_flops(start, end), self.reads.bytes(start)
        # A round of `stages` micro-batches of one chunk's size takes as long as one of them needs
        # from end to end.
        through_s = self.seconds(
            (end - start) * stages / chunks, 1, 1, flops * stages / chunks, kv_bytes * stages
        )
        step_s = self.seconds(end - start, 1, 1, flops, kv_bytes)
        return float(max(0.0, through_s * (chunks + stages - 1) / stages - step_s))

    def busy_s(self, start: int, end: int) -> float:
        """Return the time of the steps that prefill a lone request, chunk by chunk."""
        seconds = 0.0
        while start < end:
            stop = min(end, start + self._budget)
            seconds += self.seconds(
                stop - start, 1, 1, self.attention_flops(start, stop), self.reads.bytes(start)
            )
            start = stop
        return seconds

    def prefill_s(self, start: int, end: int) -> float:
        """Return how long a lone request takes to its first token."""
        if self.stages == 1 or start >= end:
            return self.busy_s(start, end)
        return self.busy_s(start, end) + self.drain_s(
            end - 1 - (end - 1 - start) % self._budget, end
        )
