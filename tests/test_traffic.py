"""Generators, trace readers, `trace` and `price`."""

import gzip
import json

import numpy as np
import pytest
import yaml
from pytest import approx

import sim
from sim.inputs.workload.traces.export import export_lines
from sim.interfaces.commands.trace import scenario_workload
from tests.toy import at_load, scenario, script

AZURE = (
    "TIMESTAMP,ContextTokens,GeneratedTokens\n2024-03-01 10:00:00.5,1200,10\n"
    "2024-03-01 10:00:02.0,300,20\n2024-03-01 10:00:04.25,50,5\n"
)


def saved(folder, content, name="trace.txt"):
    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder / name


def jsonl(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


def figures(path, **options):
    return sim.trace(path, **options).figures


def totals(found):
    return [found[key] for key in ("requests", "prompt_tokens", "output_tokens", "duration_s")]


def test_the_published_figures_of_real_traces(public):
    sizes = [512_000, 2_560_000, 5_120_000, 15_360_000, 25_600_000]
    found = sim.trace(public("traces/mooncake_conversation.jsonl"), sizes).figures
    assert totals(found) == [12_031, 144_793_823, 4_122_048, approx(3537, abs=0.5)]
    assert [point["hit_rate"] for point in found["curve"]] == approx(
        [0.0459, 0.1209, 0.2193, 0.3371, 0.3632], abs=1e-4
    )
    assert found["ideal_hit_rate"] == approx(0.3734, abs=1e-4)
    assert totals(figures(public("traces/azure_code.csv"))) == [
        8819,
        18_059_974,
        245_896,
        approx(3435.9, abs=0.05),
    ]


@pytest.mark.parametrize(
    "content",
    [
        AZURE,
        gzip.compress(AZURE.encode("utf-16"), mtime=0),
        AZURE.encode("utf-8-sig"),
        AZURE.replace("2024-03-01", "1 Mar 2024") + "# the end\n",
        AZURE.replace("2024-03-01", "25/03/2024"),
        "Export of 1 March, all regions\r\n\r\n" + AZURE.replace("\n", "\r\n,,\r\n"),
        AZURE.lower().replace(",", ";").replace(".", ",").replace("1200", "1.200"),
        AZURE.replace(",", "\t").replace(" 10", "T10"),
        AZURE.replace("1200", '"1,200"') + AZURE.splitlines()[0],
        "Timestamp,ContextTokens,GeneratedTokens\n1709287204250,50,5\n1709287200500,1200,10\n"
        "1709287202000,300,20\n",
        "timestamp;context tokens;generated tokens\n1709287200,500;1200;10\n1709287202;300;20\n"
        "1709287204,25;50;5\n",
    ],
)
def test_a_trace_as_people_save_it(tmp_path, content):
    found = figures(saved(tmp_path, content))
    assert (totals(found), found["ideal_hit_rate"]) == ([3, 1550, 35, 3.75], None)


MOONCAKE = {"timestamp": 0, "input_length": 600, "output_length": 1, "hash_ids": [1, 2]}


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (jsonl(MOONCAKE) + '{"timestamp": 1, "inp\n', "line 2: not valid JSON"),
        (
            jsonl(MOONCAKE, MOONCAKE | {"output_length": -1}),
            "line 2: output_length: -1 is negative",
        ),
        (jsonl(MOONCAKE, MOONCAKE | {"input_length": None}), "line 2: input_length is missing"),
        (jsonl(MOONCAKE | {"input_length": 128}), "these suggest 64; set block_tokens"),
        (jsonl(MOONCAKE) + "[" * 100_000 + "\n", "line 2: nested too deeply"),
        (AZURE.replace("2024-03-01 10:00:02.0", "01/03/2024 10:00"), "line 3: .* unambiguous date"),
        (AZURE.replace("1200", "1.200"), "line 2: .* ambiguous"),
        (AZURE.replace("1200", "1,200"), "line 2: has 4 values for 3 columns"),
        ("TIMESTAMP,ContextTokens,GeneratedTokens\n0,1,1\n90,1,1\n", "seconds or milliseconds"),
        (AZURE.replace("2024-03-01 10:00:02.0", "#VALUE!"), "line 3: TIMESTAMP"),
        ("Timestamp;Request tokens;Response tokens\n1.180;5;5\n", "line 2: .* ambiguous"),
        ("a,b\n1,2\n", "name other ones with columns"),
        ("", "empty"),
        (gzip.compress(AZURE.encode(), mtime=0)[:-12], "damaged"),
        (bytes(range(256)), "not a text file"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_a_broken_trace_names_its_cause(tmp_path, content, words):
    with pytest.raises(sim.InputError, match=words):
        figures(saved(tmp_path, content))


def test_a_bailian_id_after_another_prefix_is_no_hit(tmp_path):
    prompts = [[1, 2, 3], [4, 2, 3], [1, 2, 5]]
    rows = [
        {
            "chat_id": i,
            "timestamp": 1.5 * i,
            "input_length": 48,
            "output_length": 2,
            "hash_ids": ids,
        }
        for i, ids in enumerate(prompts)
    ]
    for content in (jsonl(*rows), json.dumps(rows[::-1], indent=2)):
        found = figures(saved(tmp_path, content), model="llama-3.1-8b")
        assert (found["ideal_hit_rate"], found["duration_s"]) == (32 / 144, 3)
        assert (found["reuse_distance_s"]["p50"], found["reuse_distance_bytes"]["p50"]) == (
            3,
            48 * 131_072,
        )


def test_burstgpt_sessions_are_conversations_and_failures_are_left_out(tmp_path):
    header = "Timestamp,Session ID,Model,Request tokens,Response tokens\n"
    found = figures(
        saved(
            tmp_path, header + "5,a,GPT-4,100,60\n6,,GPT-4,70,0\n7,,GPT-4,100,9\n9,a,GPT-4,200,5\n"
        )
    )
    assert (totals(found), found["ideal_hit_rate"]) == ([3, 400, 74, 4], 160 / 400)


def test_any_table_with_a_column_mapping(tmp_path):
    path = saved(tmp_path, 'at,in,out,blocks\n0,20,1,"a b"\n500,30,2,"a b c"\n')
    columns = {"time": "at", "prompt_tokens": "in", "output_tokens": "out", "hash_ids": "blocks"}
    found = figures(path, columns=columns, time_unit="ms", block_tokens=10)
    assert (totals(found), found["ideal_hit_rate"]) == ([2, 50, 3, 0.5], 0.4)
    with pytest.raises(sim.InputError, match="block size"):
        figures(path, columns=columns, time_unit="ms")


def test_chat_logs_share_prefixes_by_their_text(tmp_path):
    turns = [
        ("user", "q" * 6400),
        ("assistant", "a" * 640),
        ("user", "more" * 160),
        ("assistant", "b" * 40),
    ]
    messages = [{"role": role, "content": text} for role, text in turns]
    log = [
        {"body": {"messages": messages[:n]}, "response": {"choices": [{"message": messages[n]}]}}
        for n in (1, 3)
    ]
    shared = [
        {
            "conversations": [
                {"from": {"user": "human", "assistant": "gpt"}[role], "value": text}
                for role, text in turns
            ]
        }
    ]
    for content in (jsonl(*log), json.dumps(shared)):
        found = figures(saved(tmp_path, content))
        assert totals(found)[:3] == [2, 1605 + 1930, 170]
        # The first prompt and its answer, in whole blocks.
        assert found["ideal_hit_rate"] == 1760 / 3535
        assert "estimate" in " ".join(found["warnings"])


def test_a_real_tokenizer_replaces_the_estimate(tmp_path):
    from tokenizers import Tokenizer, models, pre_tokenizers

    tokenizer = Tokenizer(models.WordLevel({"?": 0, "cat": 1, "dog": 2}, "?"))
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    log = [
        {"messages": [{"role": "user", "content": "cat " * 47 + rest * 15}], "max_tokens": 7}
        for rest in ("cat ", "dog ")
    ]
    found = figures(saved(tmp_path, jsonl(*log)), tokenizer=str(tmp_path / "tokenizer.json"))
    assert (totals(found)[:3], found["ideal_hit_rate"]) == ([2, 128, 14], 48 / 128)


def test_a_trace_without_prefixes_gets_no_verdict_until_reuse_is_assumed(tmp_path):
    rows = "".join(f"{1.7e9 + 10 * i},1600,2\n" for i in range(40))
    workload = {"kind": "trace", "path": str(saved(tmp_path, AZURE.splitlines()[0] + "\n" + rows))}
    verdict = at_load(scenario(workload)).verdict
    assert verdict.worth_it is None and "no prefix information" in verdict.text
    assumed = at_load(scenario(workload | {"reuse": {"share": 0.5}, "limit": 20, "speed": 2}))
    assert assumed.policies["hbm"]["hit_rate"] == approx(0.5 * 19 / 20)
    assert assumed.requests.arrival_s.max() == 95


@pytest.mark.parametrize("name", ["chat", "agent", "rag", "mix", "batch"])
def test_an_export_has_the_same_reuse(tmp_path, name):
    original = sim.trace(sim.load_scenario(name), [1e5, 1e6])
    again = sim.trace(
        saved(tmp_path, "".join(export_lines(original.workload, original.figures["block_tokens"]))),
        [1e5, 1e6],
    ).figures
    assert totals(again) == approx(totals(original.figures))
    assert [p["hit_rate"] for p in again["curve"]] == [
        p["hit_rate"] for p in original.figures["curve"]
    ]


def test_ordering_a_batch_by_prefix_shortens_it():
    batch = {
        "kind": "batch",
        "core_tokens": 100,
        "items": 20,
        "item_tokens": 1000,
        "questions": 4,
        "question_tokens": 10,
        "output_tokens": 1,
    }
    runs = [
        at_load(
            scenario(batch | {"order": o}, {"serving.kv_capacity_tokens": 3000}, policies=["hbm"])
        )
        for o in ("prefix", "random")
    ]
    ordered, shuffled = (run.policies["hbm"]["makespan_s"] for run in runs)
    assert ordered == approx(0.1 + 20 + 0.8) and shuffled > 3 * ordered


def test_rag_reuses_only_a_leading_match():
    rag = {
        "kind": "rag",
        "documents": 2,
        "documents_per_request": 2,
        "document_tokens": 100,
        "question_tokens": 10,
        "requests": 50,
        "rate": 1,
    }
    assert sim.trace(scenario(rag)).figures["ideal_hit_rate"] == approx(
        48 * 200 / (50 * 210)
    )  # AB and BA each miss once


def test_an_agent_grows_fans_out_and_compacts():
    agent = {
        "kind": "agent",
        "tasks": 1,
        "steps": 5,
        "system_tokens": 50,
        "tool_tokens": 100,
        "output_tokens": 10,
        "tool_time": 2,
        "rate": 1,
    }
    agent |= {"fan_out": 2, "fan_out_every": 2, "compact_at_tokens": 300, "summary_tokens": 20}
    rows = at_load(scenario(agent, policies=["hbm"])).requests
    assert list(rows.prompt_tokens) == [150, 260, 370, 370, 390, 170, 170]
    assert rows.arrival_s[4] == approx(rows.finished_s[2:4].max() + 2)


@pytest.mark.parametrize(("burstiness", "variation"), [(1, 1), (0.25, 2)])
def test_bursty_arrivals_keep_their_rate(burstiness, variation):
    workload = {
        "kind": "shared_prefix",
        "prefix_tokens": 1,
        "requests": 20_000,
        "rate": 4,
        "burstiness": burstiness,
    }
    gaps = np.diff(
        [request.arrival_s for request in scenario_workload(scenario(workload)).requests]
    )
    assert (gaps.mean(), gaps.std() / gaps.mean()) == approx((0.25, variation), rel=0.05)


def bill(folder, requests, **terms):
    """At a dollar an input token and two an output token.

    Each prompt here has 1,001 tokens and one of output.
    """
    prices = {"input_usd_per_million": 1e6, "output_usd_per_million": 2e6, "read": 0.1}
    path = saved(folder, yaml.dump(prices | terms), "terms.yaml")
    return sim.price(scenario(script(folder, *requests)), [path]).figures["providers"]["terms"]


CALLS = [(0, "AA"), (200, "AA"), (400, "AA"), (2000, "AA")]


def test_automatic_terms(tmp_path):
    found = bill(tmp_path, CALLS, lifetimes=[{"ttl": "5 min"}], block_tokens=128)
    assert (found["uncached_usd"], found["cached_usd"]) == approx((4012, 4012 - 2 * 896 * 0.9))
    assert found["breakeven_hit_rate"] == 0
    assert bill(tmp_path, CALLS, lifetimes=[{"ttl": "5 min"}], min_tokens=1024)[
        "cached_usd"
    ] == approx(4012)


def test_paid_write_terms(tmp_path):
    found = bill(
        tmp_path, CALLS, lifetimes=[{"ttl": "5 min", "write": 1.25}, {"ttl": "1 h", "write": 2}]
    )
    assert [option["usd"] for option in found["lifetimes"]] == approx(
        [2004 * 1.25 + 200 + 8, 1004 * 2 + 300 + 8]
    )
    assert (found["best_ttl_s"], found["breakeven_hit_rate"]) == (3600, approx(1 / 1.9))
    assert not bill(tmp_path, [(0, "AA"), (1, "BB")], lifetimes=[{"ttl": "5 min", "write": 1.25}])[
        "worth_it"
    ]


@pytest.mark.parametrize(("refresh", "reads", "rented_s"), [(False, 1, 600), (True, 2, 700)])
def test_rented_terms(tmp_path, refresh, reads, rented_s):
    rent = {"storage_usd_per_million_hours": 3.6e6, "writes_shared_only": True, "refresh": refresh}
    found = bill(tmp_path, CALLS, lifetimes=[{"ttl": "5 min"}], **rent)
    assert found["cached_usd"] == approx(4012 - reads * 900 + rented_s)


@pytest.mark.parametrize(
    "written",
    [
        lambda row: {key.upper(): value for key, value in row.items()},
        lambda row: {key: str(value) for key, value in row.items()},
        lambda row: row | {"score": float("nan"), "timestamp": float(row["timestamp"])},
    ],
)
def test_lines_that_need_mending_give_what_plain_ones_do(tmp_path, written):
    rows = [
        MOONCAKE | {"timestamp": 9 * i, "hash_ids": [i % 3, i % 5], "answer_ids": [i % 2]}
        for i in range(40)
    ]
    rows += [MOONCAKE | {"timestamp": 400, "input_length": 1100, "hash_ids": [0, 0, 7]}]
    mixed = [written(row) if i % 4 == 1 else row for i, row in enumerate(rows)]
    assert figures(saved(tmp_path, jsonl(*mixed))) == figures(saved(tmp_path, jsonl(*rows)))


def test_an_error_far_into_a_long_file_names_its_line(tmp_path):
    with pytest.raises(sim.InputError, match="line 40001: input_length is missing"):
        figures(
            saved(
                tmp_path,
                (jsonl(MOONCAKE) + "\n") * 20_000 + jsonl(MOONCAKE | {"input_length": None}),
            )
        )
