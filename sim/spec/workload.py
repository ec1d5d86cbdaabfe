"""The traffic: one spec for each kind of workload."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Discriminator, Field, Tag, model_validator

from sim.errors import BadKey, quoted, suggest
from sim.spec.distribution import Pause, SomeTokens, Tokens
from sim.spec.fields import Amount, Count, CountOrZero, Devices, Factor, Rate, Requests, Share, Spec, ranged


def _default(value: Any, description: str | None = None) -> Any:
    return Field(value, validate_default=True, description=description)


class Arrivals(Spec):
    rate: Rate | None = Field(None, description="Open loop: arrivals a second.")
    concurrency: Requests | None = Field(None, description="Closed loop: how many run at once.")
    burstiness: Factor = Field(1, description="Gamma shape of the gaps, as in vLLM: 1 is Poisson, less is burstier.")

    @model_validator(mode="after")
    def _check_arrivals(self) -> Self:
        if self.rate is not None and self.concurrency is not None:
            raise BadKey("concurrency", "give rate (open loop) or concurrency (closed loop), not both")
        if self.rate is None and self.concurrency is None and not isinstance(self, Trace):
            raise BadKey("rate", "give rate (arrivals a second) or concurrency (a closed loop)")
        if self.rate is None and self.burstiness != 1:
            raise BadKey("burstiness", "shapes the gaps of rate; give a rate, or remove it")
        return self


class SharedPrefix(Arrivals):
    """Each prompt is one of a set of prefixes and a suffix of its own."""

    kind: Literal["shared_prefix"]
    requests: Requests = 1000
    prefixes: Requests = 1
    prefix_tokens: Tokens
    suffix_tokens: Tokens = _default(0)
    output_tokens: SomeTokens = _default(200)
    order: Literal["random", "cyclic", "zipf"] = "random"
    zipf_exponent: Amount = Field(1, description="With order: zipf.")


class Chat(Arrivals):
    """Conversations. A turn starts after the last answer, and its prompt is the whole history."""

    kind: Literal["chat"]
    conversations: Requests
    turns: SomeTokens
    system_tokens: Tokens = _default(0, "Drawn once; all conversations share it.")
    user_tokens: SomeTokens
    output_tokens: SomeTokens = _default(200)
    think_time: Pause = _default(0)


class Batch(Spec):
    """One core prompt over many items, each asked some questions, all submitted at once."""

    kind: Literal["batch"]
    core_tokens: Tokens
    items: Requests
    item_tokens: SomeTokens
    questions: Requests = Field(1, description="Requests for each item.")
    question_tokens: Tokens = _default(0)
    output_tokens: SomeTokens = _default(200)
    order: Literal["random", "prefix"] = Field("random", description="prefix: an item's questions together.")


class Rag(Arrivals):
    """Retrieved documents, then a question. Only a leading run of the same documents is reusable."""

    kind: Literal["rag"]
    requests: Requests = 1000
    documents: Requests
    document_tokens: SomeTokens
    documents_per_request: Devices = 3
    zipf_exponent: Amount = Field(1, description="Skew of popularity; 0 is none.")
    system_tokens: Tokens = _default(0)
    question_tokens: SomeTokens = _default(100)
    output_tokens: SomeTokens = _default(200)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.documents_per_request > self.documents:
            raise BadKey("documents_per_request", f"is more than the {self.documents} documents; lower it")
        return self


class Agent(Arrivals):
    """Tasks whose context grows with each tool call."""

    kind: Literal["agent"]
    tasks: Requests
    steps: SomeTokens
    system_tokens: Tokens = _default(0)
    tool_tokens: SomeTokens = Field(description="What the task, and then each tool result, adds.")
    output_tokens: SomeTokens = _default(200)
    tool_time: Pause = _default(0)
    fan_out: Devices = Field(1, description="Parallel calls on the same context at a fan-out step.")
    fan_out_every: Count = Field(5, description="Steps from one fan-out to the next.")
    compact_at_tokens: CountOrZero = Field(0, description="A longer context becomes a summary; 0 is never.")
    summary_tokens: Count = 1000


class Reuse(Spec):
    """An assumption for a trace that has no prefix information."""

    share: Share = Field(description="The leading share of each prompt that others have too.")
    prefixes: Requests = Field(1, description="How many different such beginnings there are.")


class Columns(Spec):
    """The names of the fields in a CSV or JSONL file."""

    time: str | None = None
    prompt_tokens: str
    output_tokens: str
    session: str | None = Field(None, description="Rows with one value are one conversation.")
    hash_ids: str | None = Field(None, description="A list with an id for each block of the prompt.")


TraceFormat = Literal["mooncake", "bailian", "azure", "burstgpt", "columns", "openai", "sharegpt"]


class Trace(Arrivals):
    """Recorded traffic. `rate` or `concurrency` replaces its own times."""

    kind: Literal["trace"]
    path: str
    format: TraceFormat | None = Field(None, description="Default: detected from the content.")
    speed: Factor = 1
    copies: Annotated[float, ranged(1e-3, 1e4)] = Field(
        1, description="Overlay this many copies, each with content of its own. A fraction keeps whole conversations."
    )
    limit: Requests | None = Field(None, description="Keep this many of the earliest requests.")
    columns: Columns | None = None
    time_unit: Literal["s", "ms", "us", "ns"] | None = None
    block_tokens: Count | None = Field(None, description="Tokens that one hash id stands for.")
    reuse: Reuse | None = None
    tokenizer: str | None = Field(None, description="A tokenizer.json or hub name, for logs of text.")
    think_time: Pause = _default(0, "Between the turns of a conversation that has no times.")


KINDS = ("shared_prefix", "chat", "batch", "rag", "agent", "trace", "mix")


def _check_kind(data: Any) -> Any:
    if isinstance(data, Spec):
        return data
    if not isinstance(data, dict):
        raise ValueError(f"expected a mapping with a kind, found {quoted(data)}")
    kind = str(data.get("kind")).strip().lower()
    if kind not in KINDS:
        problem = f"{quoted(data['kind'])} is not a kind of workload" if "kind" in data else "this key is required"
        raise BadKey("kind", f"{problem}; {suggest(kind, KINDS)}")
    return data | {"kind": kind}


def _tag(data: Any) -> str:
    return f"kind={data['kind'] if isinstance(data, dict) else data.kind}"


_Single = (
    Annotated[SharedPrefix, Tag("kind=shared_prefix")]
    | Annotated[Chat, Tag("kind=chat")]
    | Annotated[Batch, Tag("kind=batch")]
    | Annotated[Rag, Tag("kind=rag")]
    | Annotated[Agent, Tag("kind=agent")]
    | Annotated[Trace, Tag("kind=trace")]
)


class Mix(Spec):
    """Several open-loop workloads at once. They share no content."""

    kind: Literal["mix"]
    parts: tuple[Annotated[_Single, Discriminator(_tag), BeforeValidator(_check_kind)], ...] = Field(min_length=1)

    @model_validator(mode="after")
    def _check(self) -> Self:
        for i, part in enumerate(self.parts):
            if isinstance(part, Arrivals) and part.concurrency:
                raise BadKey(("parts", i, "concurrency"), "the parts of a mix are open loop; give a rate")
        return self


WorkloadSpec = Annotated[_Single | Annotated[Mix, Tag("kind=mix")], Discriminator(_tag), BeforeValidator(_check_kind)]


def parts_of(workload: WorkloadSpec) -> tuple[WorkloadSpec, ...]:
    return workload.parts if isinstance(workload, Mix) else (workload,)


Generated = SharedPrefix | Chat | Rag | Agent
SingleWorkload = Generated | Batch | Trace


def session_key(spec: Generated) -> str:
    """Return the key that says how many sessions there are. A request that waits for no other is a session."""
    return {"chat": "conversations", "agent": "tasks"}.get(spec.kind, "requests")


def session_count(spec: Generated) -> int:
    count: int = getattr(spec, session_key(spec))
    return count


def requests_per_session(spec: Generated) -> float:
    """This is an estimate, which leaves out clipping and fan-out."""
    return max(
        1.0, spec.turns.typical if isinstance(spec, Chat) else spec.steps.typical if isinstance(spec, Agent) else 1
    )


def endless_parts(workload: WorkloadSpec) -> list[Generated]:
    """Return the parts of a workload if more of each can be generated at its rate, and otherwise none."""
    parts = [part for part in parts_of(workload) if isinstance(part, Generated) and part.rate]
    return parts if len(parts) == len(parts_of(workload)) else []
