"""What the explorer's server takes, refuses and does to a scenario's text."""

import asyncio
import gzip
import http.client
import json
import signal
import socket
import subprocess
from importlib.metadata import EntryPoint
from urllib.parse import urlsplit

import psutil
import pytest
import yaml

import sim
from dev.tools.screenshot import serving
from sim.interfaces.explorer import starts
from sim.interfaces.explorer.assumptions import assumed_keys
from sim.interfaces.explorer.controls import controls
from sim.interfaces.explorer.editing import Change, edited
from sim.interfaces.explorer.job import Jobs
from sim.interfaces.explorer.questions import Question, answer
from sim.interfaces.explorer.workspace import MAX_UPLOAD_BYTES, MAX_UPLOADS, Workspace

BASE = {
    "model": "qwen3-8b",
    "hardware": "h200",
    "workload": {"kind": "shared_prefix", "prefix_tokens": 500, "rate": 1},
}
TEXT = yaml.safe_dump(BASE)
ROW = b'{"timestamp": 0, "input_length": 512, "output_length": 1, "hash_ids": [0]}\n'
SHIPPED = starts.shipped_scenarios()


@pytest.fixture
def workspace(tmp_path):
    (tmp_path / "work").mkdir()
    return Workspace(tmp_path / "work")


def call(address, method, path, body=None, **headers):
    connection = http.client.HTTPConnection(urlsplit(address).netloc, timeout=60)
    connection.request(
        method,
        path,
        body and json.dumps(body),
        {"content-type": "application/json", "connection": "close"}
        | {k.replace("_", "-"): v for k, v in headers.items()},
    )
    return connection.getresponse()


@pytest.mark.compiled_only
def test_the_server_refuses_strangers_ends_abandoned_runs_and_leaves_nothing_when_interrupted(
    tmp_path, monkeypatch
):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    with serving(stderr=subprocess.PIPE) as (address, process):
        port = urlsplit(address).port
        assert [
            c.laddr.ip
            for c in psutil.Process(process.pid).net_connections()
            if c.status == "LISTEN"
        ] == ["127.0.0.1"]
        for headers, status in [
            ({}, 200),
            ({"host": "localhost:9000", "origin": "http://localhost:9000"}, 200),
            ({"host": f"rebound.example:{port}"}, 403),
            ({"host": f"127.0.0.1.example:{port}"}, 403),
            ({"origin": "http://127.0.0.1:1"}, 403),
            ({"origin": "null"}, 403),
            ({"sec_fetch_site": "same-site"}, 403),
            ({"content_length": "3000000"}, 413),
            ({"transfer_encoding": "chunked"}, 411),
        ]:
            assert call(address, "GET", "/api/start", **headers).status == status, headers
        assert (
            call(address, "POST", "/api/upload", content_length=str(2 * MAX_UPLOAD_BYTES)).status
            == 413
        )
        assert call(address, "GET", "/../app.py").status == 404
        assert (
            call(address, "POST", "/api/run", {"text": TEXT + "serving: {replicas: 300}"}).status
            == 400
        )
        abandoned = call(address, "POST", "/api/run", {"text": SHIPPED["llama70b_h100"]})
        abandoned.readline()
        (job,) = [
            each for helper in psutil.Process(process.pid).children() for each in helper.children()
        ]
        other_tab = call(address, "POST", "/api/run", {"text": TEXT, "capacity": False})
        assert other_tab.read().endswith(b'{"done": true}\n') and job.is_running()
        abandoned.close()
        job.wait(5)  # the whole run would take much longer
        descriptors = psutil.Process(process.pid).num_fds()
        for _ in range(8):
            with call(address, "POST", "/api/run", {"text": SHIPPED["llama70b_h100"]}) as cancelled:
                cancelled.readline()
        assert psutil.Process(process.pid).num_fds() < descriptors + 12
        third = call(address, "POST", "/api/run", {"text": SHIPPED["llama70b_h100"]})
        next(line for line in third if json.loads(line).get("progress", 0) > 0.03)
        children = psutil.Process(process.pid).children(recursive=True)
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == 0 and "Traceback" not in process.stderr.read()
    alive = psutil.wait_procs(children, 2)[1]
    assert children and not [
        each for each in alive if each.is_running() and each.status() != psutil.STATUS_ZOMBIE
    ]
    assert not list(tmp_path.glob("kvworth-*"))


def test_a_port_in_use_is_named(cli):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert (
            "is in use"
            in cli("serve", "--port", taken.getsockname()[1], "--no-browser", status=2).stderr
        )


def test_a_run_past_the_time_limit_is_stopped(workspace):
    async def events():
        return [
            json.loads(line)
            async for line in Jobs(workspace, 0.3).events(Question(SHIPPED["llama70b_h100"]))
        ]

    assert "passed the limit of 0.3 s" in asyncio.run(events())[-1]["stopped"]


@pytest.mark.usefixtures("rough_search")
@pytest.mark.compiled_only
def test_partial_results_grow_into_the_result():
    seen = []
    result = sim.run(
        sim.load_scenario("placement", {"policies": ["load"]}), jobs=1, so_far=seen.append
    )
    assert [each.decision and each.decision["provisional"] for each in seen] == [None, True, False]
    assert [each.verdict.text.startswith("Provisional") for each in seen] == [False, True, False]
    assert all(each.policies == result.policies for each in seen)
    later = dict.fromkeys(["sure", "stress", "typical", "wasted_usd_per_month"])
    assert seen[2].decision == result.decision | later | {"alternatives": []}
    assert result.decision["stress"]


def test_neither_a_number_nor_a_command_reaches_a_file(workspace, tmp_path):
    with pytest.raises(sim.InputError, match="that the explorer was given"):
        workspace.scenario(json.dumps(BASE | {"workload": {"kind": "trace", "path": 7}}))
    (tmp_path / "config.json").write_text("not even JSON")
    with pytest.raises(sim.InputError, match="is no catalog model"):
        starts.from_command(workspace, f"vllm serve {tmp_path}", None, None)


def test_an_installed_plug_in_is_out_of_reach(workspace, monkeypatch):
    entry = EntryPoint("sticky", "examples.sticky_router:Sticky", "kvworth.plugins")
    monkeypatch.setattr("importlib.metadata.entry_points", lambda group: [entry])
    data = BASE | {"serving": {"routing": "sticky"}}
    assert sim.load_scenario(data).plugins
    with pytest.raises(sim.InputError, match="is not a choice"):
        workspace.scenario(json.dumps(data))


def test_the_files_of_the_first_scenario_may_be_named(workspace, tmp_path):
    (tmp_path / "card.yaml").write_text("base: h200")
    (tmp_path / "log.jsonl").write_bytes(ROW)
    (tmp_path / "mine.yaml").write_text(
        "model: qwen3-8b\nhardware: card.yaml\nworkload: {kind: trace, path: log.jsonl}"
    )
    scenario = workspace.scenario(workspace.open_first(str(tmp_path / "mine.yaml")))
    assert scenario.to_dict() == sim.load_scenario(tmp_path / "mine.yaml").to_dict()


def test_uploads_have_limits_and_a_refused_one_leaves_nothing(workspace):
    for name, content, problem in [
        ("../up.jsonl", ROW, "not a plain file name"),
        ("empty.csv", b"\n", "is empty"),
        ("holiday.csv", b"day,place\n1,Rome\n", "no known header"),
        (
            "bomb.jsonl.gz",
            gzip.compress(b"a" * (MAX_UPLOAD_BYTES + 1), 1),
            "^bomb.jsonl.gz: larger than the limit",
        ),
    ]:
        with pytest.raises(sim.InputError, match=problem):
            starts.from_upload(workspace, name, content, TEXT)
    assert not list(workspace.folder.iterdir())
    with pytest.raises(sim.InputError, match="over the explorer's limit"):
        workspace.check_size(
            workspace.scenario(
                starts.from_upload(workspace, "0.csv", ROW + b"\n" * 250_000, TEXT).text
            )
        )
    with pytest.raises(sim.InputError, match="holds its limit"):
        for number in range(MAX_UPLOADS + 1):
            starts.from_upload(workspace, f"{number}.csv", ROW, TEXT)
    assert len(workspace.files) == MAX_UPLOADS


def changed(workspace, text, **typed):
    return edited(
        text,
        workspace.document(text),
        [Change(key.replace("__", "."), words) for key, words in typed.items()],
    )


@pytest.mark.parametrize("name", SHIPPED)
def test_every_control_of_a_shipped_scenario_reads_back_and_keeps_the_comments(workspace, name):
    text = SHIPPED[name]
    scenario = workspace.scenario(text)
    workspace.check_size(scenario)
    shown = [
        control
        for control in controls(scenario)
        if control.value and not control.value.endswith("(changed)")
    ]
    text = changed(
        workspace,
        text,
        seed="7",
        **{control.key: control.value for control in shown if not control.choices},
    )
    assert [c.value for c in controls(workspace.scenario(text)) if not c.choices] == [
        c.value for c in controls(scenario) if not c.choices
    ]
    assert all(line.partition("# ")[2] in text for line in SHIPPED[name].splitlines())


def test_a_control_keeps_the_rest_of_the_scenario_true(workspace):
    text = changed(workspace, SHIPPED["llama70b_h100"], workload__prefix_tokens="9k")
    assert "prefix_tokens: {dist: lognormal, mean: 9000, std: 3000, max: 14000}" in text
    assert "serving: {}" in changed(
        workspace, TEXT + "serving: {kv_capacity_tokens: 9000}", hardware="b200"
    )
    text = changed(workspace, TEXT + "policies: [hbm]", cache__tiers__dram__capacity="1 TB")
    assert yaml.safe_load(text)["policies"] == ["hbm", "load"]
    text = changed(
        workspace,
        TEXT + "cache: {tiers: {dram: {comes_with_node: true}}}",
        cache__tiers__dram__usd_per_gb_month="2",
    )
    assert workspace.scenario(text).cache.tiers["dram"].usd_per_gb_month == 2


def test_a_value_under_an_anchor_or_in_capitals_changes_alone(workspace):
    text = TEXT + "Cache:\n  TIERS: {dram: &same {capacity: 1 TB}, nvme: *same}\n"
    tiers = workspace.scenario(
        changed(workspace, text, cache__tiers__dram__capacity="2 TB")
    ).cache.tiers
    assert [tier.capacity_bytes for tier in tiers.values()] == [2e12, 1e12]


@pytest.mark.parametrize(
    ("change", "written"),
    [
        (Change("hardware.price.usd_per_hour", "$5"), "usd_per_hour: 5\n"),
        (Change("slo.tpot", "40", "50 ms"), "tpot: 40 ms\n"),
        (
            Change(
                "workload.output_tokens", "500", "250", {"dist": "uniform", "min": 200, "max": 300}
            ),
            "max: 600",
        ),
        (Change("serving.autoscaling.max_replicas", "8"), "running: 16"),
        (Change("cache.tiers.remote", "s3-express"), "remote: s3-express"),
    ],
)
def test_what_is_typed_is_read_as_it_is_meant(workspace, change, written):
    text = edited(TEXT, workspace.document(TEXT), [change])
    assert written in text and controls(workspace.scenario(text))


def test_a_log_that_is_a_trace_is_taken_as_one(workspace):
    assert "path: requests.log" in starts.from_upload(workspace, "requests.log", ROW, TEXT).text


def test_a_command_keeps_its_model_and_its_assumptions_last_until_they_are_changed(workspace):
    text, assumed = starts.from_command(workspace, "vllm serve Qwen/Qwen3-32B-AWQ", "h200", None)
    scenario = workspace.scenario(text)
    assert (scenario.model.name, scenario.hardware.name, scenario.serving.weight_dtype) == (
        "qwen3-32b",
        "h200",
        "int4",
    )
    assert any("only an example" in each for each in assumed) and "only an example" not in text
    text = changed(workspace, text, workload__rate="3", model="qwen3-8b")
    assert "workload.prefixes" in assumed_keys(text) and "workload.rate" not in assumed_keys(text)
    assert workspace.scenario(text).serving.weight_dtype == "bf16"


@pytest.mark.usefixtures("rough_search")
@pytest.mark.compiled_only
def test_a_sweep_and_a_plan_are_answered_in_the_pages_words_and_no_verdict_comes_unmarked(
    workspace,
):
    events = []
    text = TEXT + "policies: [hbm]\nsweep: {workload.rate: [1, 2]}"
    answer(Question(text, plan=True), workspace, lambda **event: events.append(event))
    sweep, plan = (
        next(event[key] for event in events if key in event) for key in ("sweep", "plan")
    )
    assert sweep["pictures"] and len(sweep["tables"][0]["rows"]) == 2 and plan["pictures"]
    answers = [event["answer"] for event in events if "answer" in event]
    assert [each["provisional"] for each in answers] == [True, False, False] and all(
        each["bills"] for each in answers
    )
    words = json.dumps([[each["verdict"], each["reasons"]] for each in (sweep, plan, *answers)])
    assert "`" not in words and "--set" not in words
    assert workspace.scenario(
        edited(
            text,
            workspace.document(text),
            map(Change._make, ((*each, "", None) for each in plan["offers"][0]["changes"])),
        )
    )
