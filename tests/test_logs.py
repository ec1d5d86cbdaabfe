"""The logs of APIs, agents and benchmark tools."""

import json

import pytest
from pytest import approx

import sim
from tests.toy import at_load

SYSTEM = "".join(f"rule {i:05d}. " for i in range(2400))
MARK = {"cache_control": {"type": "ephemeral"}}


@pytest.fixture(params=["plain", "as saved"])
def log(tmp_path, request):
    def write(*records, name="log.jsonl"):
        text = "".join(json.dumps(record) + "\n" for record in records)
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(
            (
                text if request.param == "plain" else "\ufeff" + text.replace("\n", "\r\n\r\n")
            ).encode()
        )
        return path

    return write


def prompts(result):
    return [request.prompt_tokens for request in result.workload.requests]


def reused(result):
    return result.figures["ideal_hit_rate"] * result.figures["prompt_tokens"]


def test_an_anthropic_prompt_is_the_sum_of_its_three_counts_and_its_system_is_shared(log):
    usages = [
        {"input_tokens": 7060},
        {"input_tokens": 60, "cache_read_input_tokens": 7000, "cache_creation_input_tokens": None},
    ]
    calls = [
        {
            "system": SYSTEM,
            "messages": [{"role": "user", "content": c * 240}],
            "usage": u | {"output_tokens": 9},
        }
        for c, u in zip("ab", usages, strict=True)
    ]
    result = sim.trace(log(*calls))
    assert prompts(result) == [7060, 7060] and reused(result) == approx(7000, abs=32)
    assert result.figures["recorded_hit_rate"] == 7000 / 14120


def test_a_response_may_be_the_next_record(log):
    ask = {"model": "m", "max_tokens": 99, "messages": [{"role": "user", "content": "Hi"}]}
    answer = {
        "id": "a",
        "usage": {
            "input_tokens": 9,
            "cache_read_input_tokens": 4000,
            "cache_creation_input_tokens": 300,
            "output_tokens": 50,
        },
    }
    figures = sim.trace(log(ask, answer, ask, answer)).figures
    assert (figures["requests"], figures["prompt_tokens"], figures["output_tokens"]) == (
        2,
        2 * 4309,
        100,
    )


def test_markers_are_not_content_and_an_image_is_not_text(log):
    def turns(mark):
        image = {"type": "image", "source": {"type": "base64", "data": "A" * 400_000}}
        history = []
        for turn in range(4):
            result = {
                "type": "tool_result",
                "tool_use_id": "t",
                "content": [{"type": "text", "text": f"{turn}" * 4000}, image],
            }
            yield {
                "tools": [{"name": "ls", **(mark if turn % 2 else {})}],
                "messages": [*history, {"role": "user", "content": [result | mark]}],
            }
            history += [
                {"role": "user", "content": [result]},
                {"role": "assistant", "content": [{"type": "tool_use", "name": "ls", "input": {}}]},
            ]

    marked, plain = sim.trace(log(*turns(MARK))), sim.trace(log(*turns({})))
    assert marked.figures == plain.figures and max(prompts(marked)) < 4200 and reused(marked) > 5900


def test_a_logs_own_count_beats_the_estimate_and_is_reused_in_full(log):
    first = [{"role": "user", "content": "a" * 400}]
    second = [
        *first,
        {"role": "assistant", "content": "b" * 80},
        {"role": "user", "content": "c" * 400},
    ]
    result = sim.trace(
        log(
            *(
                {"messages": m, "usage": {"prompt_tokens": n, "completion_tokens": 20}}
                for m, n in ((first, 5000), (second, 5130))
            )
        )
    )
    assert (
        prompts(result) == [5000, 5130]
        and 4500 < reused(result) <= 5020
        and not result.figures["warnings"][:-1]
    )


def test_a_field_that_is_not_counted_is_named_as_the_file_spells_it(log):
    call = {
        "messages": [{"role": "user", "content": [{"type": "hologram", "x": 1}]}],
        "extra_Context": "x" * 999,
    }
    warnings = " ".join(sim.trace(log(call)).figures["warnings"])
    assert "'extra_Context'" in warnings and "'hologram'" in warnings
    with pytest.raises(sim.InputError, match=r"its fields \(Hash_Id, in_tokens\)"):
        sim.trace(log({"Hash_Id": 1, "in_tokens": 2}))


def test_the_history_of_a_response_is_rebuilt(log):
    def call(i, **more):
        output = [
            {"type": "reasoning"},
            {
                "type": "message",
                "role": "assistant",
                "content": [{"type": "output_text", "text": "o" * 400}],
            },
        ]
        return {
            "timestamp": 1_790_000_000 + 60 * i,
            "request": {"input": f"{i}" * 4000, **more},
            "response": {"id": f"r{i}", "output": output},
        }

    result = sim.trace(
        log(call(0), call(1, previous_response_id="r0"), call(2, previous_response_id="lost"))
    )
    first, second, third = result.workload.requests
    assert [second.prompt_tokens, third.prompt_tokens] == approx([2110, 1005], abs=5) and reused(
        result
    ) > 1080
    assert (second.after, second.think_s, third.after) == ((first,), approx(57), ())
    assert any("previous_response_id" in warning for warning in result.figures["warnings"])


def line(kind, second, call=None, prompt=0, output=0, cached=0, **more):
    usage = {
        "input_tokens": prompt - cached,
        "cache_read_input_tokens": cached,
        "output_tokens": output,
    }
    message = (
        {"id": call, "model": "m", "content": [], "usage": usage} if call else {"content": "go"}
    )
    return {
        "type": kind,
        "sessionId": "s",
        "timestamp": f"2026-12-01T09:00:{second:02d}.000Z",
        "message": message,
        **more,
    }


def test_claude_code_transcripts_in_a_folder(log, tmp_path):
    opening = [
        line("user", 0),
        line("assistant", 2, "a", 16_000, 1),
        line("assistant", 4, "a", 16_000, 160),
    ]
    log(
        {"type": "summary", "summary": "x", "leafUuid": "u"},
        *opening,
        line("user", 14),
        line("assistant", 16, "b", 17_600, 50, 16_000),
        name="p/1.jsonl",
    )
    synthetic = line("assistant", 17, "z", 5, 5)
    synthetic["message"]["model"] = "<synthetic>"
    log(
        *opening,
        synthetic,
        line("system", 20, subtype="compact_boundary"),
        line("assistant", 30, "c", 3200, 9, 1600),
        name="p/2.jsonl",
    )
    log(
        line("assistant", 15, "d", 8000, 9, isSidechain=True, agentId="x"),
        name="p/s/subagents/x.jsonl",
    )
    result = sim.trace(tmp_path / "p")
    a, b, side, c = result.workload.requests
    assert prompts(result) == [16_000, 17_600, 8000, 3200] and a.output_tokens == 160
    assert (b.after, b.think_s, side.after, c.after) == ((a,), 10, (), (b,))
    assert reused(result) == approx(16_160 + 1600)


def session(scope="local", start=1):
    calls = [
        {
            "t": 100.0 * i,
            "in": 640 * (i + 1),
            "out": 10,
            "hash_ids": list(range(start, start + 10 * (i + 1))),
            "think_time": 7.0 * i,
        }
        for i in range(2)
    ]
    return {"block_size": 64, "hash_id_scope": scope, "requests": calls}


@pytest.mark.parametrize(("scope", "tokens"), [("local", 2 * 640), ("global", 640 + 640 + 1280)])
def test_weka_ids_are_local_to_a_session_unless_it_says_otherwise(log, scope, tokens):
    assert reused(sim.trace(log(session(scope), session(scope)))) == approx(tokens)


def test_sessions_keep_their_order_and_think_times_at_any_rate(log):
    nested = session()
    nested["requests"].insert(
        1, {"type": "subagent", "t": 50, "requests": session(start=99)["requests"]}
    )
    for changes in ({}, {"rate": 0.1}, {"concurrency": 1}):
        workload = {"kind": "trace", "path": str(log(nested)), **changes}
        scenario = sim.load_scenario(
            {
                "model": "llama-3.1-8b",
                "hardware": "h200",
                "workload": workload,
                "policies": ["hbm"],
                "warmup": 0,
            }
        )
        rows = at_load(scenario, stress=False).requests
        assert len(rows) == 4
        for _, (first, second) in (
            rows.groupby("session").apply(lambda each: list(each.itertuples())).items()
        ):
            assert second.arrival_s - first.arrival_s - first.e2e_s == approx(7)


def test_the_public_agent_sessions(public):
    path = public("traces/agent_sessions.jsonl")
    figures = sim.trace(path).figures
    assert (figures["requests"], figures["prompt_tokens"], round(figures["ideal_hit_rate"], 4)) == (
        556,
        39_753_823,
        0.9344,
    )
    scenario = sim.load_scenario(
        "starter", {"model": "qwen3-30b-a3b", "workload": {"kind": "trace", "path": str(path)}}
    )
    assert at_load(scenario, stress=False).verdict["worth_it"]


def span(second, prompt, **more):
    values = {
        "usage.input_tokens": prompt,
        "usage.output_tokens": 32,
        "conversation.id": "c",
        "operation.name": "chat",
        **more,
    }
    attributes = [
        {
            "key": f"gen_ai.{key}",
            "value": {"intValue" if type(value) is int else "stringValue": str(value)},
        }
        for key, value in values.items()
    ]
    start = 1_790_000_000 + second
    return {
        "spanId": f"s{second}{prompt}",
        "startTimeUnixNano": f"{start}000000000",
        "endTimeUnixNano": f"{start + 2}000000000",
        "attributes": attributes,
    }


def test_spans_count_each_call_once(log):
    spans = [
        span(9, 4800, **{"usage.cache_read.input_tokens": 3200}),
        span(0, 3200),
        span(0, 8000, **{"operation.name": "invoke_agent"}),
    ]
    batch = {"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]}
    result = sim.trace(log(batch, batch))
    assert prompts(result) == [3200, 4800] and reused(result) == approx(3232)
    assert (result.workload.requests[1].think_s, result.figures["recorded_hit_rate"]) == (7, 0.4)


def test_spans_with_their_messages_share_text_across_conversations(log):
    def asking(word):
        messages = [{"role": "user", "parts": [{"type": "text", "content": SYSTEM + word * 200}]}]
        return {"conversation.id": word, "input.messages": json.dumps(messages)}

    spans = [span(i, 9000, **asking(word)) for i, word in enumerate("ab")]
    assert reused(
        sim.trace(log({"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]}))
    ) == approx(8930, abs=40)


def guidellm(strategy, ttft_ms=80, tpot_ms=8):
    listed = [
        {
            "request_start_time": 1_790_000_000.5 + i,
            "prompt_tokens": 2048,
            "cached_tokens": 1024,
            "output_tokens": 50,
        }
        for i in range(40)
    ]
    metrics = {
        "time_to_first_token_ms": {"successful": {"mean": ttft_ms}},
        "inter_token_latency_ms": {"successful": {"mean": tpot_ms}},
    }
    return {
        "metadata": {"version": 2},
        "benchmarks": [
            {
                "config": {"strategy": strategy},
                "metrics": metrics,
                "requests": {"successful": listed},
            }
        ],
    }


def test_a_guidellm_report_is_a_trace_without_prefixes(log):
    figures = sim.trace(log(guidellm({}))).figures
    assert (
        figures["requests"],
        figures["duration_s"],
        figures["ideal_hit_rate"],
        figures["recorded_hit_rate"],
    ) == (40, 39, None, 0.5)


def test_validate_replays_both_tools_results_with_their_cached_tokens(log):
    workload = {
        "kind": "shared_prefix",
        "prefix_tokens": 1024,
        "suffix_tokens": 1024,
        "output_tokens": 50,
        "requests": 40,
        "rate": 2,
    }
    where = {"model": "llama-3.1-8b", "hardware": "h100-sxm"}
    ran = at_load(
        sim.load_scenario(where | {"workload": workload, "policies": ["hbm"], "warmup": 0}),
        stress=False,
    ).policies["hbm"]
    ttft_s, tpot_s = ran["ttft_s"]["mean"], ran["tpot_s"]["mean"]
    successes = {
        "count": 40,
        "latency": {
            "time_to_first_token": {"mean": ttft_s},
            "time_per_output_token": {"mean": tpot_s},
        },
        "throughput": {"output_tokens_per_sec": 95},
        "prompt_tokens": {"cached": 40960, "uncached": 40960},
    }
    stage = {"load_summary": {"requested_rate": 2, "achieved_rate": 1.9}, "successes": successes}
    for report in (stage, guidellm({"type_": "poisson", "rate": 2}, ttft_s * 1e3, tpot_s * 1e3)):
        (row,) = sim.validate(log(report), **where).rows
        assert (row["ttft_error"], row["tpot_error"]) == approx((0, 0), abs=1e-9)
    with pytest.raises(sim.InputError, match="strategy 'trace' cannot be replayed"):
        sim.validate(log(guidellm({"type_": "trace"})), **where)


def test_vllm_bench_serve_with_narrow_weights_speculation_or_a_ramp(log):
    result = {
        "model_id": "nvidia/Llama-3.1-8B-Instruct",
        "completed": 8,
        "max_concurrency": 1,
        "total_input_tokens": 800,
        "total_output_tokens": 800,
        "mean_ttft_ms": 30,
        "mean_tpot_ms": 7,
    }
    drafts = {
        "spec_decode_num_drafts": 100,
        "spec_decode_draft_tokens": 300,
        "spec_decode_acceptance_length": 3,
    }
    plain, narrow, drafting = (
        sim.validate(log(result | more), hardware="h100-sxm").rows[0]["predicted_tpot_s"]
        for more in ({}, {"model_id": "nvidia/Llama-3.1-8B-Instruct-FP8"}, drafts)
    )
    assert narrow < 0.8 * plain and plain / 3 < drafting < plain / 2
    with pytest.raises(sim.InputError, match="ramp_up_strategy"):
        sim.validate(log(result | {"ramp_up_strategy": "linear"}), hardware="h100-sxm")


def test_price_shows_the_bill_as_it_was_beside_the_best(log, cli):
    usages = [
        {
            "cache_creation_input_tokens": 7000,
            "cache_creation": {"ephemeral_1h_input_tokens": 7000},
        },
        {"cache_read_input_tokens": 7000},
        {"input_tokens": 7000},
    ]
    path = log(
        *(
            {
                "timestamp": 1_790_000_000 + i,
                "system": SYSTEM,
                "messages": [],
                "usage": usage | {"output_tokens": 1},
            }
            for i, usage in enumerate(usages)
        )
    )
    quote = cli("price", path, "--terms", "anthropic", "--json")["providers"]["anthropic"]
    assert quote["recorded_usd"] == approx((7000 * (2 + 0.1 + 1) * 3 + 3 * 15) / 1e6)
    assert quote["cached_usd"] == approx((7000 * (1.25 + 0.2) * 3 + 3 * 15) / 1e6, rel=0.01)
    assert "as it was" in cli("price", log(guidellm({}))).stdout


def test_paid_writes_make_rare_reuse_a_loss_on_current_models():
    scenario = sim.load_scenario("starter", {"workload.prefixes": 5000})
    quotes = sim.price(scenario, ["openai", "openai-5.5"]).figures["providers"]
    assert quotes["openai"]["saving"] < 0 < quotes["openai-5.5"]["saving"]
