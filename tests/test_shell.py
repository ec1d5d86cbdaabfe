"""`import` reads scripts and containers as they would run, and lists the rest as unread."""

import pytest
import yaml

import sim
from tests.deployment_files import import_texts
from tests.toy import at_load

SERVE = "vllm serve Qwen/Qwen3-8B"
TIER = "--kv-offloading-size 100"
COMPOSE_SERVICE = {"image": "vllm/vllm-openai", "command": f"Qwen/Qwen3-8B {TIER}"}


@pytest.fixture
def imported(tmp_path):
    def import_content(content):
        """Import one file, given as its text or as a list of YAML documents."""
        text = content if isinstance(content, str) else yaml.safe_dump_all(content)
        return import_texts(tmp_path, text)

    return import_content


def pod(*flags, **container_keys):
    container = {"image": "vllm/vllm-openai", "args": ["Qwen/Qwen3-8B", *flags], **container_keys}
    return {"containers": [container]}


@pytest.mark.parametrize(
    "content",
    [
        f'ARGS="--port 1"\nARGS+=" {TIER}"\n{SERVE} $ARGS',
        f"X=1\n{SERVE} ${{X:+{TIER}}}",
        f'set -- {TIER}\nshift 0\n{SERVE} "$@"',
        f"{SERVE} > log 2>&1 {TIER}",
        f'M=a\nif [ "$M" = a ]; then {SERVE} {TIER}; else {SERVE}; fi',
        f'M=b\ncase $M in a) X=;; b) X="{TIER}";; esac\n{SERVE} $X',
        f'X="--max-num-seqs 1"\nunset X\n{SERVE} $X {TIER}',
        f"{SERVE} {TIER} || {SERVE} {TIER}",
        f': "${{GB:=100}}"\nTP=\n({SERVE} -tp ${{TP:-1}} --kv-offloading-size $GB &)',
        f"[ -d /models ] || {{ echo no; exit 1; }}\nsource .venv/bin/activate\n"
        f'{SERVE} {TIER} --port "$PORT" --api-key $KEY',
        f"while true; do {SERVE} {TIER}; sleep 5; done",
        f"docker run --entrypoint vllm my/image serve Qwen/Qwen3-8B {TIER}",
        f"{SERVE} {TIER} --nnodes 2 --node-rank 0 &\n"
        f"{SERVE} {TIER} --nnodes 2 --node-rank 1 --headless",
        "FROM vllm/vllm-openai\nENV GB=100\n"
        'CMD ["--model", "Qwen/Qwen3-8B", "--kv-offloading-size", "100"]',
        f"FROM python\nENV GB 100\nCMD {SERVE} \\\n --kv-offloading-size $GB",
        '[Unit]\nDescription=LLM\n[Service]\nEnvironment="GB=100"\n'
        f"ExecStart=/opt/bin/{SERVE} --kv-offloading-size ${{GB}}",
        [
            {
                "services": {
                    "llm": COMPOSE_SERVICE,
                    "debug": COMPOSE_SERVICE | {"profiles": ["debug"]},
                }
            }
        ],
        [
            {"kind": "Deployment", "spec": pod(TIER)},
            {"kind": "ReplicaSet", "metadata": {"ownerReferences": []}, "spec": pod(TIER)},
        ],
        [pod(extraArgs=TIER.split())],
    ],
    ids=str,
)
def test_each_form_is_fully_read_as_one_replica_with_a_tier(imported, content):
    result = imported(content)

    serving = result.scenario.serving
    (tier,) = result.scenario.cache.tiers.values()
    assert serving.replicas == 1
    assert serving.max_num_seqs == 1024  # vLLM's default
    assert tier.capacity_bytes == 100 * 2**30
    assert result.unread == []


@pytest.mark.parametrize(
    ("content", "replicas"),
    [
        (f"for i in $(seq 0 3); do CUDA_VISIBLE_DEVICES=$i {SERVE} --port $((8000 + i)) & done", 4),
        (f"start() {{ {SERVE} --port $1 & }}\nstart 1; start 2; start 3", 3),
        ([{"services": {"llm": COMPOSE_SERVICE | {"deploy": {"replicas": "${N:-3}"}}}}], 3),
        ([{"replicas": "3", "spec": pod()}], 3),
        ([{"replicaCount": 3, "spec": pod()}], 3),
    ],
    ids=str,
)
def test_the_replicas_are_counted(imported, content, replicas):
    assert imported(content).scenario.serving.replicas == replicas


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (f"{SERVE} $ARGS", "$ARGS"),
        (f'{SERVE} --enforce-eager "$@"', "$@"),
        (f'A=($(cat flags))\n{SERVE} "${{A[@]}}"', "$(cat ...)"),
        (f"{SERVE} ${{BIG:+{TIER}}}", "$BIG"),
        (f"source env.sh\n{SERVE}", "`source`"),
        (f"if nvidia-smi | grep -q H200; then {SERVE} {TIER}; else {SERVE}; fi", "`if`"),
        (f'X=\nif [ "$BIG" = 1 ]; then X="{TIER}"; fi\n{SERVE} $X', "`if`"),
        (f"for i in 0 1; do [ -e /dev/nvidia$i ] || continue; {SERVE} & done", "`||`"),
        (f"for i in $GPUS; do {SERVE} & done", "loop"),
        (f"[ -d /nvme ] && export LMCACHE_LOCAL_DISK=/nvme\n{SERVE}", "LMCACHE_LOCAL_DISK"),
        (f"LMCACHE_MAX_LOCAL_CPU_SIZE=50\n{SERVE}", "not exported"),
        (
            f"""{SERVE} --kv-transfer-config '{{"kv_connector": "FlexKVConnectorV1"}}'""",
            "connector is not modelled",
        ),
        ([pod("$(MORE)", env=[{"name": "MORE", "valueFrom": {}}])], "$MORE"),
        ([pod(env=[{"name": "LMCACHE_LOCAL_DISK", "valueFrom": {}}])], "LMCACHE_LOCAL_DISK"),
        ([{"services": {"llm": COMPOSE_SERVICE | {"env_file": ".env"}}}], "another file"),
        ([{"replicas": "{{ .Values.n }}", "spec": pod()}], "number of replicas"),
    ],
    ids=str,
)
def test_what_cannot_be_worked_out_is_listed_as_unread(imported, content, cause):
    result = imported(content)

    assert any(cause in message for message in result.unread)
    assert list(result.scenario.unread) == result.unread


def test_an_escaped_kubernetes_reference_is_left_for_the_shell(imported):
    def import_script(script):
        container = {
            "image": "vllm/vllm-openai",
            "command": ["sh", "-c", script],
            "env": [{"name": "MORE", "value": TIER}],
        }
        return imported([{"containers": [container]}])

    filled = import_script(f"{SERVE} $(MORE)")
    escaped = import_script(f"{SERVE} $$(MORE)")

    assert filled.scenario.cache.tiers
    assert not escaped.scenario.cache.tiers
    assert any("$( ...)" in message for message in escaped.unread)  # the output of a command


def test_the_import_command_warns_of_what_is_unread(cli, tmp_path):
    (tmp_path / "serve.sh").write_text(f"{SERVE} $ARGS")

    assert "unread: serve.sh" in cli("import", "serve.sh", "--out", "mine.yaml").stderr


@pytest.fixture
def scenario_with_unread_flags(imported, tmp_path):
    imported(f"{SERVE} $ARGS")
    return sim.load_scenario(tmp_path / "saved.yaml", {"workload.requests": 20, "warmup": 0})


def test_the_verdict_warns_of_what_is_unread(scenario_with_unread_flags):
    result = at_load(scenario_with_unread_flags, stress=False)

    assert "could not read" in result.verdict.text
    assert any("$ARGS" in warning for warning in result.warnings)


def test_removing_the_unread_key_removes_the_warning(scenario_with_unread_flags):
    scenario = scenario_with_unread_flags.with_overrides({"unread": None})

    assert "could not read" not in at_load(scenario, stress=False).verdict.text


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (f"{SERVE} \u2013\u2013max-num-seqs 9", "typographic dash"),
        ("f() { f; }; f", "nested too deeply"),
        ("for ((i=0; i<999999999; i++)); do :; done", "limit of 20,000 statements"),
    ],
)
def test_a_script_that_cannot_be_followed_is_refused(imported, content, message):
    with pytest.raises(sim.InputError, match=message):
        imported(content)
