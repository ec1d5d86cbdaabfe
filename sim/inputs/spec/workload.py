"""The `workload` section of a scenario, with one spec for each kind of traffic.

A session is a chain of requests in which each waits for the answer before it, such as the turns of
a chat. A request that waits for no other is a session of its own. In an open loop, sessions arrive
at a `rate`. In a closed loop, a fixed `concurrency` of sessions runs at once.
"""

from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BeforeValidator, Discriminator, Field, Tag, model_validator

from sim.errors import BadKey, quoted, suggest
from sim.inputs.spec.distribution import Pause, PositiveCounts, Tokens
from sim.inputs.spec.fields import (
    Amount,
    Count,
    CountOrZero,
    Factor,
    Rate,
    Requests,
    Seconds,
    Share,
    SmallCount,
    Spec,
    number_between,
)
from sim.inputs.spec.profile import Profile

MAX_STAGES = 1000
CONSTANT_BURSTINESS = 1000  # with this `burstiness`, the gaps between arrivals are nearly equal
# The number of sessions that are simulated when a workload gives `users` but no number of sessions.
_DEFAULT_SESSIONS_WITH_USERS = 500

# These field types have the range of `Requests` or `Factor`, and are named for what they count.
Sessions = Requests
PoolSize = Requests  # the number of different prefixes, prompts, documents or items
MeanUsers = Factor  # a mean over time, so it may have a fraction


def _distribution_field(default: int, description: str) -> Any:
    """Declare a field whose default is validated, so that the number becomes a distribution."""
    return Field(default, validate_default=True, description=description)


def _users_field() -> Any:
    return Field(
        None,
        description="In place of `rate`: the mean number of sessions that are open at a time, "
        "pauses included. With a `profile` it is the mean of the period.",
    )


class Stage(Spec):
    """One part of a benchmark.

    A stage starts when the previous stage has drained, and the caches keep their contents.
    """

    rate: Rate | None = Field(None, description="Arrivals a second, for an open loop.")
    concurrency: Sessions | None = Field(
        None, description="The number of requests or sessions in flight at once, for a closed loop."
    )
    requests: Requests | None = Field(
        None,
        description=(
            "The number of requests sent, or of sessions for a chat or an agent. Default: rate x "
            "duration."
        ),
    )
    duration_s: Seconds | None = Field(
        None,
        alias="duration",
        description=(
            "How long the stage lasts. A closed loop stops at this time, and counts only the "
            "requests that have finished."
        ),
    )
    pause_s: Seconds = Field(0, alias="pause", description="The idle time before the stage starts.")

    @model_validator(mode="after")
    def _check(self) -> Self:
        is_open_loop = self.rate is not None
        is_closed_loop = self.concurrency is not None
        if is_open_loop == is_closed_loop:
            raise BadKey("rate", "give a stage a rate or a concurrency, and not both")
        if not self.requests and not self.duration_s:
            raise BadKey("requests", "give a stage its requests, or a duration above zero")
        if self.rate and self.requests and self.duration_s:
            raise BadKey("requests", "follows from rate and duration; remove one of the three")
        return self


class Arrivals(Spec):
    """The keys that say when sessions start, which generated traffic and traces share."""

    is_recorded: ClassVar[bool] = False  # recorded traffic has arrival times of its own

    rate: Rate | None = Field(
        None,
        description=(
            "Arrivals a second, whatever the fleet does (an open loop). Chats and agents count "
            "sessions."
        ),
    )
    concurrency: Sessions | None = Field(
        None,
        description=(
            "The number of requests or sessions in flight at once. A new one starts whenever one "
            "ends (a closed loop)."
        ),
    )
    burstiness: Factor = Field(
        1,
        description=(
            "The shape of the gamma distribution of inter-arrival times, as in vLLM: 1 is Poisson, "
            "and less is burstier."
        ),
    )
    max_in_flight: Requests | None = Field(
        None,
        description=(
            "The most requests that the client has in flight. Further requests wait in the client, "
            "and their latency counts from when they are sent."
        ),
    )
    profile: Profile | None = Field(
        None, description="How the rate changes with time. `rate` is then its mean."
    )

    # A subclass that has `users`, `stages` or `lockstep` overrides the matching method below.
    def _has_users(self) -> bool:
        return False

    def _given_stages(self) -> tuple[Stage, ...]:
        return ()

    def _has_lockstep(self) -> bool:
        return False

    @property
    def has_rate(self) -> bool:
        """Internal: whether sessions start at one rate, given as `rate` or implied by `users`."""
        return bool(self.rate) or self._has_users()

    def _client_holds_requests(self) -> bool:
        """Return whether a request may wait in the client, and so not be sent when it is due."""
        return bool(self.max_in_flight) or self._has_lockstep()

    @model_validator(mode="after")
    def _check_arrivals(self) -> Self:
        self._check_users()
        self._check_profile()
        self._check_load_is_given_once()
        self._check_burstiness()
        return self

    def _check_users(self) -> None:
        has_other_load = self.rate or self.concurrency or self._given_stages()
        if self._has_users() and (has_other_load or self._client_holds_requests()):
            problem = "stands in place of rate; remove rate, concurrency, stages and the like"
            raise BadKey("users", problem)

    def _check_profile(self) -> None:
        if self.profile is None:
            return
        if not self.has_rate or self._client_holds_requests():
            problem = "shapes a rate; give one, and no stages, lockstep or max_in_flight"
            raise BadKey("profile", problem)
        if not self.profile.factors and not self.is_recorded:
            problem = "only a trace has a shape of its own; give factors, or a path"
            raise BadKey(("profile", "factors"), problem)

    def _check_load_is_given_once(self) -> None:
        if self.rate and self.concurrency:
            problem = "give rate (open loop) or concurrency (closed loop), not both"
            raise BadKey("concurrency", problem)
        if self._given_stages() and (self.rate or self.concurrency):
            problem = "each stage has its own rate or concurrency; remove the workload's"
            raise BadKey("stages", problem)
        has_load = self.has_rate or self.concurrency or self._given_stages()
        if not has_load and not self.is_recorded:
            raise BadKey("rate", "give rate (arrivals a second) or concurrency (a closed loop)")

    def _check_burstiness(self) -> None:
        has_open_loop = self.has_rate or any(stage.rate for stage in self._given_stages())
        if self.burstiness != 1 and not has_open_loop:
            raise BadKey("burstiness", "shapes the gaps of rate; give a rate, or remove it")


class Staged(Arrivals):
    """Generated traffic. It has a number of sessions, or stages that have theirs."""

    # This is the key that holds the number of sessions. A chat, for one, calls it `conversations`.
    session_key: ClassVar[str] = "requests"
    default_sessions: ClassVar[int | None] = 1000  # None makes that key required

    stages: tuple[Stage, ...] | None = Field(
        None,
        min_length=1,
        max_length=MAX_STAGES,
        description=(
            "The parts of a benchmark, in place of the number of sessions, the rate and the "
            "concurrency."
        ),
    )

    def _given_stages(self) -> tuple[Stage, ...]:
        return self.stages or ()

    @model_validator(mode="before")
    @classmethod
    def _fill_in_sessions(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        if data.get(cls.session_key) is None:
            return cls._with_default_sessions(data)
        if data.get("stages"):
            raise BadKey(cls.session_key, "each stage has its own number; remove this one")
        return data

    @classmethod
    def _with_default_sessions(cls, data: dict[str, Any]) -> dict[str, Any]:
        gives_users = "users" in cls.model_fields and data.get("users") is not None
        if gives_users:
            return data | {cls.session_key: _DEFAULT_SESSIONS_WITH_USERS}
        if data.get("stages"):
            return data  # each stage has its own number of sessions
        return data | {cls.session_key: cls.default_sessions}

    @model_validator(mode="after")
    def _check_sessions(self) -> Self:
        if not self.stages and not self.sessions:
            raise BadKey(self.session_key, "this key is required; add it")
        return self

    @property
    def sessions(self) -> int:
        """The number of sessions. It is 0 with `stages`, where each stage has its own number."""
        return getattr(self, self.session_key) or 0

    def with_sessions(self, count: int, **changes: Any) -> Self:
        return self.model_copy(update={self.session_key: count, **changes})


class SharedPrefix(Staged):
    """Each prompt is one of a set of prefixes and a suffix of its own."""

    kind: Literal["shared_prefix"]
    requests: Requests | None = Field(
        None, description="The number of requests sent. Default: 1000."
    )
    prefixes: PoolSize = Field(1, description="How many different prefixes there are.")
    prefix_tokens: Tokens = Field(description="The length of a prefix, drawn once for each.")
    suffix_tokens: Tokens = _distribution_field(0, "The length of what follows the prefix.")
    output_tokens: PositiveCounts = _distribution_field(200, "The length of an answer.")
    prompts_per_prefix: PoolSize | None = Field(
        None,
        description=(
            "The number of distinct prompts per prefix. The prompts form a fixed pool, and repeat "
            "in full. Default: every suffix is new."
        ),
    )
    order: Literal["random", "cyclic", "zipf", "shuffled"] = Field(
        "random",
        description=(
            "How the next prefix is picked. `random` picks uniformly, `zipf` makes a few prefixes "
            "popular, `cyclic` goes through the pool in order, and `shuffled` shuffles the pool "
            "once and then cycles. Each stage starts the order again."
        ),
    )
    zipf_exponent: Amount = Field(
        1, description="The skew of popularity with `order: zipf`; 0 is none."
    )

    @model_validator(mode="after")
    def _check(self) -> Self:
        # A user who gives an exponent and no `order` has probably forgotten `order: zipf`. One who
        # writes another order has chosen it, so that case is not an error.
        order_is_left_out = "order" not in self.model_fields_set
        if self.zipf_exponent != 1 and order_is_left_out:
            raise BadKey("zipf_exponent", "has no effect without `order: zipf`; add that")
        return self


class Chat(Staged):
    """Conversations. A turn starts after the last answer, and its prompt is the whole history."""

    session_key: ClassVar[str] = "conversations"
    default_sessions: ClassVar[int | None] = None

    kind: Literal["chat"]
    users: MeanUsers | None = _users_field()
    conversations: Sessions | None = Field(
        None,
        description=(
            "The number of conversations. It is required, unless `stages` or `users` is set."
        ),
    )
    turns: PositiveCounts = Field(description="The questions in a conversation.")
    system_tokens: Tokens = _distribution_field(
        0, "The length of a system prompt, drawn once for each."
    )
    system_prompts: PoolSize = Field(
        1,
        description="The number of distinct system prompts. Each conversation takes one at random.",
    )
    user_tokens: PositiveCounts = Field(description="The length of a question.")
    output_tokens: PositiveCounts = _distribution_field(200, "The length of an answer.")
    think_time: Pause = _distribution_field(0, "The pause between an answer and the next question.")
    lockstep: bool = Field(
        False,
        description=(
            "Whether conversations advance in rounds, where a round of turns starts when the "
            "previous round has ended. `rate` then counts requests."
        ),
    )

    def _has_users(self) -> bool:
        return self.users is not None

    def _has_lockstep(self) -> bool:
        return self.lockstep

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
    items: PoolSize = Field(description="How many items there are.")
    item_tokens: PositiveCounts = Field(description="The length of an item.")
    questions: Requests = Field(1, description="The requests for each item.")
    question_tokens: Tokens = _distribution_field(0, "The length of a question.")
    output_tokens: PositiveCounts = _distribution_field(200, "The length of an answer.")
    order: Literal["random", "prefix"] = Field(
        "random",
        description=(
            "The order of submission. With `prefix`, an item's questions are submitted together. "
            "With `random`, all requests are shuffled."
        ),
    )


class Rag(Staged):
    """Retrieved documents, then a question.

    Only a leading run of the same documents is reusable.
    """

    kind: Literal["rag"]
    requests: Requests | None = Field(
        None, description="The number of requests sent. Default: 1000."
    )
    documents: PoolSize = Field(description="How many documents there are to retrieve.")
    document_tokens: PositiveCounts = Field(description="The length of a document.")
    documents_per_request: SmallCount = Field(
        3, description="The number of documents in one prompt."
    )
    zipf_exponent: Amount = Field(
        1,
        description=(
            "The Zipf skew of document popularity. With 0, all documents are equally popular."
        ),
    )
    system_tokens: Tokens = _distribution_field(
        0, "The length of the system prompt that all share."
    )
    question_tokens: PositiveCounts = _distribution_field(100, "The length of the question.")
    output_tokens: PositiveCounts = _distribution_field(200, "The length of an answer.")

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
    users: MeanUsers | None = _users_field()
    tasks: Sessions | None = Field(
        None, description="The number of tasks. It is required, unless `stages` or `users` is set."
    )
    steps: PositiveCounts = Field(description="The calls to the model in a task.")
    system_tokens: Tokens = _distribution_field(
        0, "The length of the system prompt that all share."
    )
    tool_tokens: PositiveCounts = Field(
        description=(
            "The tokens that the task statement, and then each tool result, adds to the context."
        )
    )
    output_tokens: PositiveCounts = _distribution_field(200, "The length of an answer.")
    tool_time: Pause = _distribution_field(0, "The pause while a tool runs.")
    fan_out: SmallCount = Field(
        1, description="Parallel calls on the same context at a fan-out step."
    )
    fan_out_every: Count = Field(5, description="Steps from one fan-out to the next.")
    compact_at_tokens: CountOrZero = Field(
        0,
        description=(
            "A context longer than this is replaced by a summary. With 0, contexts are never "
            "compacted."
        ),
    )
    summary_tokens: Count = Field(
        1000, description="The length of the summary that replaces a compacted context."
    )

    def _has_users(self) -> bool:
        return self.users is not None


class Reuse(Spec):
    """An assumption for a trace that has no prefix information."""

    share: Share = Field(
        description="The leading share of each prompt that is a prefix shared with other prompts."
    )
    prefixes: PoolSize = Field(1, description="The number of distinct shared prefixes.")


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

    is_recorded: ClassVar[bool] = True

    kind: Literal["trace"]
    users: MeanUsers | None = _users_field()
    path: str = Field(description="A file, or a folder of them.")
    format: TraceFormat | None = Field(
        None, description="The layout of the file. Default: detected from the content."
    )
    speed: Factor = Field(
        1,
        description=(
            "The replay speed-up of the trace. A faster replay also shortens the times between "
            "reuses."
        ),
    )
    copies: Annotated[float, number_between(1e-3, 1e4)] = Field(
        1,
        description=(
            "Overlay this many copies, each with content of its own. A fraction keeps whole "
            "conversations."
        ),
    )
    sessions: Sessions | None = Field(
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
    think_time: Pause = _distribution_field(
        0, "The pause between the turns of a conversation that has no times."
    )

    def _has_users(self) -> bool:
        return self.users is not None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.sessions and not self.has_rate:
            raise BadKey("sessions", "sessions are drawn at a rate; give one, or remove this key")
        return self


KINDS = ("shared_prefix", "chat", "batch", "rag", "agent", "trace", "mix")


def _check_kind(data: Any) -> Any:
    """Check a workload's `kind` and put it in lower case, before pydantic picks a spec by it."""
    if isinstance(data, Spec):
        return data
    if not isinstance(data, dict):
        raise ValueError(f"expected a mapping with a kind, found {quoted(data)}")
    kind = str(data.get("kind")).strip().lower()
    if kind in KINDS:
        return data | {"kind": kind}
    if "kind" in data:
        problem = f"{quoted(data['kind'])} is not a kind of workload"
    else:
        problem = "this key is required"
    raise BadKey("kind", f"{problem}; {suggest(kind, KINDS)}")


def _kind_tag(data: Any) -> str:
    """Return the tag by which pydantic selects a spec.

    Pydantic puts the tag in an error's path. "kind=" tells it from a key, so that it is not shown.
    """
    kind = data["kind"] if isinstance(data, dict) else data.kind
    return f"kind={kind}"


_TaggedWorkload = (
    Annotated[SharedPrefix, Tag("kind=shared_prefix")]
    | Annotated[Chat, Tag("kind=chat")]
    | Annotated[Batch, Tag("kind=batch")]
    | Annotated[Rag, Tag("kind=rag")]
    | Annotated[Agent, Tag("kind=agent")]
    | Annotated[Trace, Tag("kind=trace")]
)
_MixPart = Annotated[_TaggedWorkload, Discriminator(_kind_tag), BeforeValidator(_check_kind)]


class Mix(Spec):
    """Several open-loop workloads at once. They share no content."""

    kind: Literal["mix"]
    parts: tuple[_MixPart, ...] = Field(
        min_length=1, description="The workloads, each written as it would be alone."
    )
    profile: Profile | None = Field(
        None, description="How the rates of all parts change with time."
    )

    @model_validator(mode="after")
    def _check(self) -> Self:
        all_have_rates = all(isinstance(part, Arrivals) and part.has_rate for part in self.parts)
        if self.profile and not (self.profile.factors and all_have_rates):
            raise BadKey("profile", "needs factors or a path, and a rate for every part")
        for i, part in enumerate(self.parts):
            if isinstance(part, Arrivals) and part.profile:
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
    _TaggedWorkload | Annotated[Mix, Tag("kind=mix")],
    Discriminator(_kind_tag),
    BeforeValidator(_check_kind),
]

# The kinds of traffic that are drawn at random and arrive over time.
Generated = SharedPrefix | Chat | Rag | Agent
SingleWorkload = Generated | Batch | Trace  # every kind but a mix


def parts_of(workload: WorkloadSpec) -> tuple[SingleWorkload, ...]:
    """Return the parts of a mix. Any other workload is its own only part."""
    if isinstance(workload, Mix):
        return workload.parts
    return (workload,)


def has_phases(spec: WorkloadSpec) -> bool:
    """Return whether the workload runs in stages or rounds, which each drain before the next."""
    if isinstance(spec, Chat) and spec.lockstep:
        return True
    return isinstance(spec, Staged) and spec.stages is not None


def is_benchmark(spec: WorkloadSpec) -> bool:
    """Return whether a benchmark client shapes the load, so that there is no one rate to raise."""
    limits_in_flight = isinstance(spec, Arrivals) and spec.max_in_flight is not None
    return has_phases(spec) or limits_in_flight


def requests_per_session(spec: Generated) -> float:
    """Estimate the mean number of requests in a session, ignoring clipping and fan-out."""
    if isinstance(spec, Chat):
        return max(1.0, spec.turns.typical)
    if isinstance(spec, Agent):
        return max(1.0, spec.steps.typical)
    return 1.0
