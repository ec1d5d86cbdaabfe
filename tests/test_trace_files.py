"""Reading trace files as people save them, and exporting a workload as a trace."""

import gzip
import json
from typing import NamedTuple

import pytest
from pytest import approx

import sim
from sim.inputs.workload.traces.export import export_lines
from tests.toy import at_load, scenario

AZURE_HEADER = "TIMESTAMP,ContextTokens,GeneratedTokens\n"
AZURE = (
    AZURE_HEADER + "2024-03-01 10:00:00.5,1200,10\n"
    "2024-03-01 10:00:02.0,300,20\n"
    "2024-03-01 10:00:04.25,50,5\n"
)
MOONCAKE_ROW = {"timestamp": 0, "input_length": 600, "output_length": 1, "hash_ids": [1, 2]}


class Totals(NamedTuple):
    requests: int
    prompt_tokens: int
    output_tokens: int
    duration_s: float


def totals(figures):
    return Totals(*(figures[name] for name in Totals._fields))


def hit_rate_curve(figures):
    return [point["hit_rate"] for point in figures["curve"]]


def jsonl(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


def save(folder, content):
    """Save text or bytes under a name that gives no hint of the format."""
    if isinstance(content, str):
        content = content.encode()
    path = folder / "trace.txt"
    path.write_bytes(content)
    return path


def read(folder, content, **options):
    """Save a trace, and return the figures that `kvworth trace` gives for it."""
    return sim.trace(save(folder, content), **options).figures


def test_the_mooncake_trace_has_its_published_figures(public):
    cache_tokens = [512_000, 2_560_000, 5_120_000, 15_360_000, 25_600_000]

    figures = sim.trace(public("traces/mooncake_conversation.jsonl"), cache_tokens).figures

    assert totals(figures) == Totals(
        requests=12_031,
        prompt_tokens=144_793_823,
        output_tokens=4_122_048,
        duration_s=approx(3537, abs=0.5),
    )
    assert hit_rate_curve(figures) == approx([0.0459, 0.1209, 0.2193, 0.3371, 0.3632], abs=1e-4)
    assert figures["ideal_hit_rate"] == approx(0.3734, abs=1e-4)


def test_the_azure_trace_has_its_published_figures(public):
    figures = sim.trace(public("traces/azure_code.csv")).figures

    assert totals(figures) == Totals(
        requests=8819,
        prompt_tokens=18_059_974,
        output_tokens=245_896,
        duration_s=approx(3435.9, abs=0.05),
    )


AZURE_VARIANTS = {
    "plain": AZURE,
    "gzipped UTF-16": gzip.compress(AZURE.encode("utf-16"), mtime=0),
    "byte order mark": AZURE.encode("utf-8-sig"),
    "month by name, and a comment": AZURE.replace("2024-03-01", "1 Mar 2024") + "# the end\n",
    "day first": AZURE.replace("2024-03-01", "25/03/2024"),
    "title and empty rows": (
        "Export of 1 March, all regions\r\n\r\n" + AZURE.replace("\n", "\r\n,,\r\n")
    ),
    "decimal commas": AZURE.lower().replace(",", ";").replace(".", ",").replace("1200", "1.200"),
    "tabs": AZURE.replace(",", "\t").replace(" 10", "T10"),
    "thousands comma, and the header again": (
        AZURE.replace("1200", '"1,200"') + AZURE_HEADER.strip()
    ),
    "unsorted Unix milliseconds": (
        "Timestamp,ContextTokens,GeneratedTokens\n"
        "1709287204250,50,5\n"
        "1709287200500,1200,10\n"
        "1709287202000,300,20\n"
    ),
    "Unix seconds with decimal commas": (
        "timestamp;context tokens;generated tokens\n"
        "1709287200,500;1200;10\n"
        "1709287202;300;20\n"
        "1709287204,25;50;5\n"
    ),
}


@pytest.mark.parametrize("variant", AZURE_VARIANTS)
def test_a_trace_reads_the_same_however_it_was_saved(tmp_path, variant):
    figures = read(tmp_path, AZURE_VARIANTS[variant])

    assert totals(figures) == Totals(
        requests=3, prompt_tokens=1550, output_tokens=35, duration_s=3.75
    )
    assert figures["ideal_hit_rate"] is None


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (jsonl(MOONCAKE_ROW) + '{"timestamp": 1, "inp\n', "line 2: not valid JSON"),
        (
            jsonl(MOONCAKE_ROW, MOONCAKE_ROW | {"output_length": -1}),
            "line 2: output_length: -1 is negative",
        ),
        (
            jsonl(MOONCAKE_ROW, MOONCAKE_ROW | {"input_length": None}),
            "line 2: input_length is missing",
        ),
        (jsonl(MOONCAKE_ROW | {"input_length": 128}), "these suggest 64; set block_tokens"),
        (jsonl(MOONCAKE_ROW) + "[" * 100_000 + "\n", "line 2: nested too deeply"),
        (AZURE.replace("2024-03-01 10:00:02.0", "01/03/2024 10:00"), "line 3: .* unambiguous date"),
        (AZURE.replace("1200", "1.200"), "line 2: .* ambiguous"),
        (AZURE.replace("1200", "1,200"), "line 2: has 4 values for 3 columns"),
        (AZURE_HEADER + "0,1,1\n90,1,1\n", "seconds or milliseconds"),
        (AZURE.replace("2024-03-01 10:00:02.0", "#VALUE!"), "line 3: TIMESTAMP"),
        ("Timestamp;Request tokens;Response tokens\n1.180;5;5\n", "line 2: .* ambiguous"),
        ("a,b\n1,2\n", "name other ones with columns"),
        ("", "empty"),
        (gzip.compress(AZURE.encode(), mtime=0)[:-12], "damaged"),
        (bytes(range(256)), "not a text file"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_the_error_for_a_broken_trace_names_the_cause(tmp_path, content, message):
    with pytest.raises(sim.InputError, match=message):
        read(tmp_path, content)


def test_an_error_far_into_a_long_file_names_its_line(tmp_path):
    row_and_blank_line = jsonl(MOONCAKE_ROW) + "\n"
    content = row_and_blank_line * 20_000 + jsonl(MOONCAKE_ROW | {"input_length": None})

    with pytest.raises(sim.InputError, match="line 40001: input_length is missing"):
        read(tmp_path, content)


def with_capital_keys(row):
    return {key.upper(): value for key, value in row.items()}


def with_values_as_strings(row):
    return {key: str(value) for key, value in row.items()}


def with_nan_in_another_field(row):
    return row | {"score": float("nan"), "timestamp": float(row["timestamp"])}


@pytest.mark.parametrize(
    "make_irregular", [with_capital_keys, with_values_as_strings, with_nan_in_another_field]
)
def test_irregular_lines_read_the_same_as_lines_on_the_fast_path(tmp_path, make_irregular):
    rows = [
        MOONCAKE_ROW | {"timestamp": 9 * i, "hash_ids": [i % 3, i % 5], "answer_ids": [i % 2]}
        for i in range(40)
    ]
    rows.append(MOONCAKE_ROW | {"timestamp": 400, "input_length": 1100, "hash_ids": [0, 0, 7]})
    mixed_rows = list(rows)
    for i in range(1, len(rows), 4):
        mixed_rows[i] = make_irregular(rows[i])

    assert read(tmp_path, jsonl(*mixed_rows)) == read(tmp_path, jsonl(*rows))


BAILIAN_ROWS = [
    {"chat_id": i, "timestamp": 1.5 * i, "input_length": 48, "output_length": 2, "hash_ids": ids}
    for i, ids in enumerate([[1, 2, 3], [4, 2, 3], [1, 2, 5]])
]


@pytest.mark.parametrize(
    "content",
    [jsonl(*BAILIAN_ROWS), json.dumps(BAILIAN_ROWS[::-1], indent=2)],
    ids=["JSONL", "JSON array in reverse"],
)
def test_a_bailian_id_is_no_hit_after_a_different_prefix(tmp_path, content):
    figures = read(tmp_path, content, model="llama-3.1-8b")

    # Only the third prompt hits: it shares two blocks of 16 tokens with the first.
    assert figures["ideal_hit_rate"] == 32 / (3 * 48)
    assert figures["duration_s"] == 3
    assert figures["reuse_distance_s"]["p50"] == 3
    kv_bytes_per_token = 131_072
    assert figures["reuse_distance_bytes"]["p50"] == 48 * kv_bytes_per_token


BURSTGPT = (
    "Timestamp,Session ID,Model,Request tokens,Response tokens\n"
    "5,a,GPT-4,100,60\n"
    "6,,GPT-4,70,0\n"
    "7,,GPT-4,100,9\n"
    "9,a,GPT-4,200,5\n"
)


def test_burstgpt_rows_without_a_response_are_left_out(tmp_path):
    figures = read(tmp_path, BURSTGPT)

    assert totals(figures) == Totals(requests=3, prompt_tokens=400, output_tokens=74, duration_s=4)


def test_a_burstgpt_session_reuses_its_previous_turn(tmp_path):
    figures = read(tmp_path, BURSTGPT)

    assert figures["ideal_hit_rate"] == (100 + 60) / 400


CUSTOM_TABLE = 'at,in,out,blocks\n0,20,1,"a b"\n500,30,2,"a b c"\n'
CUSTOM_COLUMNS = {"time": "at", "prompt_tokens": "in", "output_tokens": "out", "hash_ids": "blocks"}


def test_any_table_can_be_read_with_a_column_mapping(tmp_path):
    figures = read(tmp_path, CUSTOM_TABLE, columns=CUSTOM_COLUMNS, time_unit="ms", block_tokens=10)

    assert totals(figures) == Totals(requests=2, prompt_tokens=50, output_tokens=3, duration_s=0.5)
    assert figures["ideal_hit_rate"] == 20 / 50


def test_a_column_of_block_ids_needs_a_block_size(tmp_path):
    with pytest.raises(sim.InputError, match="block size"):
        read(tmp_path, CUSTOM_TABLE, columns=CUSTOM_COLUMNS, time_unit="ms")


MESSAGES = [
    {"role": "user", "content": "q" * 6400},
    {"role": "assistant", "content": "a" * 640},
    {"role": "user", "content": "more" * 160},
    {"role": "assistant", "content": "b" * 40},
]


def messages_as_openai_log():
    calls = []
    for answer_index in (1, 3):
        request = {"messages": MESSAGES[:answer_index]}
        response = {"choices": [{"message": MESSAGES[answer_index]}]}
        calls.append({"body": request, "response": response})
    return jsonl(*calls)


def messages_as_sharegpt():
    speakers = {"user": "human", "assistant": "gpt"}
    turns = [{"from": speakers[turn["role"]], "value": turn["content"]} for turn in MESSAGES]
    return json.dumps([{"conversations": turns}])


@pytest.mark.parametrize("make_log", [messages_as_openai_log, messages_as_sharegpt])
def test_chat_logs_share_prefixes_by_their_text(tmp_path, make_log):
    figures = read(tmp_path, make_log())

    assert figures["requests"] == 2
    assert figures["prompt_tokens"] == 1605 + 1930  # four bytes a token, plus the role markers
    assert figures["output_tokens"] == 160 + 10
    # The second prompt reuses the first prompt and its answer, rounded down to blocks of 16.
    assert figures["ideal_hit_rate"] == 1760 / (1605 + 1930)
    assert "estimate" in " ".join(figures["warnings"])


def test_a_real_tokenizer_replaces_the_estimate(tmp_path):
    from tokenizers import Tokenizer, models, pre_tokenizers

    tokenizer = Tokenizer(models.WordLevel({"?": 0, "cat": 1, "dog": 2}, "?"))
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    tokenizer_path = str(tmp_path / "tokenizer.json")
    tokenizer.save(tokenizer_path)
    prompts = ["cat " * 47 + ending * 15 for ending in ("cat ", "dog ")]
    calls = [{"messages": [{"role": "user", "content": text}], "max_tokens": 7} for text in prompts]

    figures = read(tmp_path, jsonl(*calls), tokenizer=tokenizer_path)

    # A prompt is 62 words and two role markers. The first marker and 47 words are shared.
    assert figures["requests"] == 2
    assert figures["prompt_tokens"] == 2 * 64
    assert figures["output_tokens"] == 2 * 7
    assert figures["ideal_hit_rate"] == 48 / 128


@pytest.fixture
def trace_without_prefixes(tmp_path):
    """A workload of 40 requests, ten seconds apart."""
    rows = "".join(f"{1.7e9 + 10 * i},1600,2\n" for i in range(40))
    return {"kind": "trace", "path": str(save(tmp_path, AZURE_HEADER + rows))}


def test_a_trace_without_prefixes_gets_no_verdict(trace_without_prefixes):
    verdict = at_load(scenario(trace_without_prefixes)).verdict

    assert verdict.worth_it is None
    assert "no prefix information" in verdict.text


def test_reuse_can_be_assumed_for_a_trace_without_prefixes(trace_without_prefixes):
    workload = trace_without_prefixes | {"reuse": {"share": 0.5}, "limit": 20, "speed": 2}

    result = at_load(scenario(workload))

    assert result.policies["hbm"]["hit_rate"] == approx(0.5 * 19 / 20)  # the first request misses
    assert result.requests.arrival_s.max() == 19 * 10 / 2


@pytest.mark.parametrize("name", ["chat", "agent", "rag", "mix", "batch"])
def test_an_exported_workload_has_the_same_reuse(tmp_path, name):
    cache_tokens = [1e5, 1e6]
    original = sim.trace(sim.load_scenario(name), cache_tokens)
    lines = export_lines(original.workload, original.figures["block_tokens"])

    exported = sim.trace(save(tmp_path, "".join(lines)), cache_tokens)

    assert list(totals(exported.figures)) == approx(list(totals(original.figures)))
    assert hit_rate_curve(exported.figures) == hit_rate_curve(original.figures)
