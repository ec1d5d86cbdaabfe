"""The traffic: one spec for each kind of workload."""

from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BeforeValidator, Discriminator, Field, Tag, model_validator

from sim.errors import BadKey, quoted, suggest
from sim.inputs.spec.distribution import Pause, SomeTokens, Tokens
from sim.inputs.spec.fields import (
    Amount,
    Count,
    CountOrZero,
    Devices,
    Factor,
    Rate,
    Requests,
    Seconds,
    Share,
    Spec,
    ranged,
)
from sim.inputs.spec.profile import Profile

MAX_STAGES = 1000


def _default(value: Any, description: str) -> Any:
    return Field(value, validate_default=True, description=description)


def _users() -> Any:
    return Field(
        None,
        description="In place of `rate`: the mean number of sessions that are open at a time, "
        "pauses included. With a `profile` it is the mean of the period.",
    )


_USERS_SESSIONS = 500  # measured on the scenario's own fleet, where `users` comes without a number
CONSTANT_BURSTINESS = 1000  # the gaps between arrivals are then as good as equal


class Stage(Spec):
    """One part of a benchmark.

    It starts when the one before has drained, and the caches keep what they have.
    """

    rate: Rate | None = Field(None, description="Arrivals a second, for an open loop.")
    concurrency: Requests | None = Field(
        None, description="How many run at once, for a closed loop."
    )
    requests: Requests | None = Field(
        None,
        description=(
            "How many are sent; sessions, for a chat or an agent. Default: rate x duration."
        ),
    )
    duration_s: Seconds | None = Field(
        None,
        alias="duration",
        description=(
            "How long it lasts. A closed loop stops then, and counts only what has been answered."
        ),
    )
    pause_s: Seconds = Field(0, alias="pause", description="The idle time before it starts.")

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.rate is None) == (self.concurrency is None):
            raise BadKey("rate", "give a stage a rate or a concurrency, and not both")
        if not self.requests and not self.duration_s:
            raise BadKey("requests", "give a stage its requests, or a duration above zero")
        if self.rate and self.requests and self.duration_s:
            raise BadKey("requests", "follows from rate and duration; remove one of the three")
        return self


class Arrivals(Spec):
    rate: Rate | None = Field(
        None,
        description=(
            "Arrivals a second, whatever the fleet does (an open loop). Chats and agents count "
            "sessions."
        ),
    )
    concurrency: Requests | None = Field(
        None, description="How many run at once, each followed by the next (a closed loop)."
    )
    burstiness: Factor = Field(
        1,
        description="The gamma shape of the gaps, as in vLLM: 1 is Poisson, and less is burstier.",
    )
    max_in_flight: Requests | None = Field(
        None,
        description="The client holds further requests back, and times each from when it is sent.",
    )
    profile: Profile | None = Field(
        None, description="How the rate changes with time. `rate` is then its mean."
    )

    @property
    def has_rate(self) -> bool:
        """Internal: whether sessions start at one rate, which `users` may imply."""
        return bool(self.rate or getattr(self, "users", None))

    @model_validator(mode="after")
    def _check_arrivals(self) -> Self:
        is_benchmark = self.max_in_flight or getattr(self, "lockstep", False)
        stages = self.stages if isinstance(self, Staged) else None
        if getattr(self, "users", None) and (
            self.rate or self.concurrency or stages or is_benchmark
        ):
            problem = "stands in place of rate; remove rate, concurrency, stages and the like"
            raise BadKey("users", problem)
        if self.profile and (not self.has_rate or is_benchmark):
            problem = "shapes a rate; give one, and no stages, lockstep or max_in_flight"
            raise BadKey("profile", problem)
        if self.profile and not self.profile.factors and not isinstance(self, Trace):
            problem = "only a trace has a shape of its own; give factors, or a path"
            raise BadKey(("profile", "factors"), problem)
        if self.rate and self.concurrency:
            problem = "give rate (open loop) or concurrency (closed loop), not both"
            raise BadKey("concurrency", problem)
        if stages and (self.rate or self.concurrency):
            problem = "each stage has its own rate or concurrency; remove the workload's"
            raise BadKey("stages", problem)
        if not (self.has_rate or self.concurrency or stages or isinstance(self, Trace)):
            raise BadKey("rate", "give rate (arrivals a second) or concurrency (a closed loop)")
        has_gaps = self.has_rate or any(stage.rate for stage in stages or ())
        if self.burstiness != 1 and not has_gaps:
            raise BadKey("burstiness", "shapes the gaps of rate; give a rate, or remove it")
        return self


class Staged(Arrivals):
    """Generated traffic. It has a number of sessions, or stages that have theirs."""

    session_key: ClassVar[str] = "requests"
    default_sessions: ClassVar[int | None] = 1000

    stages: tuple[Stage, ...] | None = Field(
        None,
        min_length=1,
        max_length=MAX_STAGES,
        description=(
            "The parts of a benchmark, in place of the number of sessions, the rate and the "
            "concurrency."
        ),
    )

    @model_validator(mode="before")
    @classmethod
    def _count_sessions(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        given = data.get(cls.session_key)
        if data.get("users") is not None and "users" in cls.model_fields and given is None:
            return data | {cls.session_key: _USERS_SESSIONS}
        if data.get("stages") and given is not None:
            raise BadKey(cls.session_key, "each stage has its own number; remove this one")
        return (
            data
            if data.get("stages") or given is not None
            else data | {cls.session_key: cls.default_sessions}
        )

    @model_validator(mode="after")
    def _check_sessions(self) -> Self:
        if not self.stages and not self.sessions:
            raise BadKey(self.session_key, "this key is required; add it")
        return self

    @property
    def sessions(self) -> int:
        """A request that waits for no other is a session. With stages there are none here."""
        return getattr(self, self.session_key) or 0

    def with_sessions(self, count: int, **changes: Any) -> Self:
        return self.model_copy(update={self.session_key: count, **changes})


class SharedPrefix(Staged):
    """Each prompt is one of a set of prefixes and a suffix of its own."""

    kind: Literal["shared_prefix"]
    requests: Requests | None = Field(None, description="How many are sent. Default: 1000.")
    prefixes: Requests = Field(1, description="How many different prefixes there are.")
    prefix_tokens: Tokens = Field(description="The length of a prefix, drawn once for each.")
    suffix_tokens: Tokens = _default(0, "The length of what follows the prefix.")
    output_tokens: SomeTokens = _default(200, "The length of an answer.")
    prompts_per_prefix: Requests | None = Field(
        None,
        description="A fixed pool of prompts, which repeat whole. Default: every suffix is new.",
    )
    order: Literal["random", "cyclic", "zipf", "shuffled"] = Field(
        "random",
        description="How the next prefix is picked. `zipf` makes a few popular, `cyclic` goes "
        "round the pool, and `shuffled` mixes it once first; each stage starts anew.",
    )
    zipf_exponent: Amount = Field(
        1, description="The skew of popularity with `order: zipf`; 0 is none."
    )

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.zipf_exponent != 1 and "order" not in self.model_fields_set:
            raise BadKey("zipf_exponent", "has no effect without `order: zipf`; add that")
        return self


class Chat(Staged):
    """Conversations. A turn starts after the last answer, and its prompt is the whole history."""

    session_key: ClassVar[str] = "conversations"
    default_sessions: ClassVar[int | None] = None

    kind: Literal["chat"]
    users: Factor | None = _users()
    conversations: Requests | None = Field(
        None, description="How many are held. It is required, unless there are stages or `users`."
    )
    turns: SomeTokens = Field(description="The questions in a conversation.")
    system_tokens: Tokens = _default(0, "The length of a system prompt, drawn once for each.")
    system_prompts: Requests = Field(
        1, description="How many different ones there are. Each conversation takes one at random."
    )
    user_tokens: SomeTokens = Field(description="The length of a question.")
    output_tokens: SomeTokens = _default(200, "The length of an answer.")
    think_time: Pause = _default(0, "The pause between an answer and the next question.")
    lockstep: bool = Field(
        False,
        description=(
            "A round of turns starts when the one before has ended. `rate` then counts requests."
        ),
    )

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.lockstep and self.stages:
            raise BadKey("lockstep", "its rounds are the stages; remove one of the two")
        return self


class Batch(Spec):
    """One core prompt over many items, each asked some questions, all submitted at once."""

    kind: Literal["batch"]
    core_tokens: Tokens = Field(
        description="The length of the prompt that all requests begin with."
    )
    items: Requests = Field(description="How many items there are.")
    item_tokens: SomeTokens = Field(description="The length of an item.")
    questions: Requests = Field(1, description="The requests for each item.")
    question_tokens: Tokens = _default(0, "The length of a question.")
    output_tokens: SomeTokens = _default(200, "The length of an answer.")
    order: Literal["random", "prefix"] = Field(
        "random", description="With `prefix`, an item's questions are submitted together."
    )


class Rag(Staged):
    """Retrieved documents, then a question.

    Only a leading run of the same documents is reusable.
    """

    kind: Literal["rag"]
    requests: Requests | None = Field(None, description="How many are sent. Default: 1000.")
    documents: Requests = Field(description="How many documents there are to retrieve.")
    document_tokens: SomeTokens = Field(description="The length of a document.")
    documents_per_request: Devices = Field(3, description="How many go into one prompt.")
    zipf_exponent: Amount = Field(1, description="The skew of their popularity; 0 is none.")
    system_tokens: Tokens = _default(0, "The length of the system prompt that all share.")
    question_tokens: SomeTokens = _default(100, "The length of the question.")
    output_tokens: SomeTokens = _default(200, "The length of an answer.")

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.documents_per_request > self.documents:
            raise BadKey(
                "documents_per_request", f"is more than the {self.documents} documents; lower it"
            )
        return self


class Agent(Staged):
    """Tasks whose context grows with each tool call."""

    session_key: ClassVar[str] = "tasks"
    default_sessions: ClassVar[int | None] = None

    kind: Literal["agent"]
    users: Factor | None = _users()
    tasks: Requests | None = Field(
        None, description="How many are run. It is required, unless there are stages or `users`."
    )
    steps: SomeTokens = Field(description="The calls to the model in a task.")
    system_tokens: Tokens = _default(0, "The length of the system prompt that all share.")
    tool_tokens: SomeTokens = Field(description="What the task, and then each tool result, adds.")
    output_tokens: SomeTokens = _default(200, "The length of an answer.")
    tool_time: Pause = _default(0, "The pause while a tool runs.")
    fan_out: Devices = Field(1, description="Parallel calls on the same context at a fan-out step.")
    fan_out_every: Count = Field(5, description="Steps from one fan-out to the next.")
    compact_at_tokens: CountOrZero = Field(
        0, description="A longer context becomes a summary; 0 is never."
    )
    summary_tokens: Count = Field(1000, description="The length of that summary.")


class Reuse(Spec):
    """An assumption for a trace that has no prefix information."""

    share: Share = Field(description="The leading share of each prompt that others have too.")
    prefixes: Requests = Field(1, description="How many different such beginnings there are.")


class Columns(Spec):
    """The names of the fields in a CSV or JSONL file."""

    time: str | None = Field(None, description="The field with the time of arrival.")
    prompt_tokens: str = Field(description="The field with the length of the prompt.")
    output_tokens: str = Field(description="The field with the length of the answer.")
    session: str | None = Field(
        None, description="A field whose value is the same throughout one conversation."
    )
    hash_ids: str | None = Field(
        None, description="A field that lists an id for each block of the prompt."
    )


TraceFormat = Literal[
    "mooncake",
    "bailian",
    "azure",
    "burstgpt",
    "columns",
    "openai",
    "anthropic",
    "responses",
    "sharegpt",
    "claude_code",
    "weka",
    "otel",
    "guidellm",
]


class Trace(Arrivals):
    """Recorded traffic. `rate` or `concurrency` replaces its own times."""

    kind: Literal["trace"]
    users: Factor | None = _users()
    path: str = Field(description="A file, or a folder of them.")
    format: TraceFormat | None = Field(
        None, description="The layout of the file. Default: detected from the content."
    )
    speed: Factor = Field(
        1,
        description=(
            "It plays the trace this many times as fast, which also shortens the times between "
            "reuses."
        ),
    )
    copies: Annotated[float, ranged(1e-3, 1e4)] = Field(
        1,
        description=(
            "Overlay this many copies, each with content of its own. A fraction keeps whole "
            "conversations."
        ),
    )
    sessions: Requests | None = Field(
        None,
        description="With a `rate` and `warmup: auto`, how many sessions are drawn from the trace "
        "and measured. Default: as many as it has.",
    )
    limit: Requests | None = Field(None, description="Keep this many of the earliest requests.")
    columns: Columns | None = Field(
        None, description="The names of the fields, for a layout of your own."
    )
    time_unit: Literal["s", "ms", "us", "ns"] | None = Field(
        None,
        description="The unit of the times. Default: what the format or the column's name says, or "
        "else a guess from their size.",
    )
    block_tokens: Count | None = Field(None, description="Tokens that one hash id stands for.")
    reuse: Reuse | None = Field(
        None, description="The reuse to assume where the trace has no prefix information."
    )
    tokenizer: str | None = Field(
        None, description="A tokenizer.json or hub name, for logs of text."
    )
    think_time: Pause = _default(
        0, "The pause between the turns of a conversation that has no times."
    )

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.sessions and not self.has_rate:
            raise BadKey("sessions", "sessions are drawn at a rate; give one, or remove this key")
        return self


KINDS = ("shared_prefix", "chat", "batch", "rag", "agent", "trace", "mix")


def _check_kind(data: Any) -> Any:
    if isinstance(data, Spec):
        return data
    if not isinstance(data, dict):
        raise ValueError(f"expected a mapping with a kind, found {quoted(data)}")
    kind = str(data.get("kind")).strip().lower()
    if kind not in KINDS:
        problem = (
            f"{quoted(data['kind'])} is not a kind of workload"
            if "kind" in data
            else "this key is required"
        )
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
    parts: tuple[Annotated[_Single, Discriminator(_tag), BeforeValidator(_check_kind)], ...] = (
        Field(min_length=1, description="The workloads, each written as it would be alone.")
    )
    profile: Profile | None = Field(
        None, description="How the rates of all parts change with time."
    )

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.profile and not (
            self.profile.factors and all(getattr(part, "has_rate", False) for part in self.parts)
        ):
            raise BadKey("profile", "needs factors or a path, and a rate for every part")
        for i, part in enumerate(self.parts):
            if getattr(part, "profile", None):
                raise BadKey(
                    ("parts", i, "profile"),
                    "the parts of a mix share one profile; give it to the mix",
                )
            if isinstance(part, Arrivals) and part.concurrency:
                raise BadKey(
                    ("parts", i, "concurrency"), "the parts of a mix are open loop; give a rate"
                )
            if is_benchmark(part):
                raise BadKey(
                    ("parts", i), "the parts of a mix take no stages, lockstep or max_in_flight"
                )
        return self


WorkloadSpec = Annotated[
    _Single | Annotated[Mix, Tag("kind=mix")], Discriminator(_tag), BeforeValidator(_check_kind)
]


Generated = SharedPrefix | Chat | Rag | Agent
SingleWorkload = Generated | Batch | Trace


def parts_of(workload: WorkloadSpec) -> tuple[SingleWorkload, ...]:
    return workload.parts if isinstance(workload, Mix) else (workload,)


def has_phases(spec: WorkloadSpec) -> bool:
    """Return whether it runs in stages or rounds, each of which drains before the next."""
    return bool(getattr(spec, "stages", None) or getattr(spec, "lockstep", None))


def is_benchmark(spec: WorkloadSpec) -> bool:
    """Return whether its client shapes the load, so that there is no one rate to raise."""
    return has_phases(spec) or bool(getattr(spec, "max_in_flight", None))


def requests_per_session(spec: Generated) -> float:
    """This is an estimate, which leaves out clipping and fan-out."""
    return max(
        1.0,
        spec.turns.typical
        if isinstance(spec, Chat)
        else spec.steps.typical
        if isinstance(spec, Agent)
        else 1,
    )
