"""Scripts and containers: what `import` reads is what the engine would be given, or else it is
listed as unread.
"""

import json
import random
import shutil
import subprocess

import pytest
import yaml

import sim
from sim.inputs.deploy.readers.commands import new_script
from sim.inputs.deploy.shell.variables import unknowns_in
from tests.toy import at_load

SERVE = "vllm serve Qwen/Qwen3-8B"
TIER = "--kv-offloading-size 100"
STATEMENTS = [
    'A="--a 1"',
    "A=",
    "unset A",
    'A+=" --b 2"',
    "B=x",
    'B="two words"',
    'B=${A:-"--c 3"}',
    ': "${N:=4}"',
    "N=2",
    "N=$((N * 2 + 1))",
    "L=(--d 4)",
    'L+=(--e "$B")',
    "L=()",
    "L+=($A)",
    "L=($(seq 1 3))",
    "export B",
    "readonly R=1",
    "C=${B}y",
    "C='$B'",
    "(A=lost)",
    'if [ -n "$A" ]; then B=set; else B=empty; fi',
    '[[ $B == x* ]] && A="--f"',
    '[ "$N" -gt 2 ] || L+=(--g)',
    'test -z "$A" && N=7',
    'case "$B" in x|y) A=--h;; *) A=--i;; esac',
    "for i in 1 2; do L+=(--j$i); done",
    'for ((i=0; i<2; i++)); do A+=" $i"; done',
    'f() { local B=$1; A="--k $B"; }; f 5',
    "while [ $N -lt 5 ]; do N=$((N + 1)); done",
    'if ! [ "$B" = x ]; then N=1; elif true; then N=3; fi',
    "[ -d /none ] && A=--l",
    "B=$(hostname)",
    'if [ "$OUTSIDE" = 1 ]; then L+=(--m); fi',
    'eval "A=--n"',
    "B=${B%x}",
]
WORDS = [
    "$A",
    '"$A"',
    "$B",
    '"$B"',
    "--p=$N",
    '"${L[@]}"',
    "${L[@]}",
    '"${L[*]}"',
    "${A:+--q}",
    '${B:+--r "$B"}',
    "${N:-9}",
    "'a b'",
    "a\\ b",
    '"a $B c $N"',
    "${#L[@]}",
    "$C",
    '""',
    "> /dev/null",
    "2>&1",
    "'{\"k\":'$N'}'",
    '"{\\"k\\": $N}"',
    "\\\n",
]
LAUNCHES = [
    "{}",
    "exec {}",
    "{} &\nwait",
    "({} &)",
    "cd . && {}",
    'g() {{ {} "$@"; }}; g --s',
    "X=1 {}",
    "for r in 1 2; do {}; done",
]
STUB = '#!/bin/bash\nprintf "%s\\0" "$@" >> calls; printf "\\1" >> calls\n'


@pytest.mark.skipif(not shutil.which("bash"), reason="there is no bash to compare with")
def test_generated_scripts_are_read_as_bash_runs_them_or_are_in_doubt(tmp_path):
    (tmp_path / "vllm").write_text(STUB)
    (tmp_path / "vllm").chmod(0o755)
    rng, sure = random.Random(0), 0
    for _ in range(300):
        launch = rng.choice(LAUNCHES).format(" ".join(["vllm serve", *rng.sample(WORDS, 4), "end"]))
        text = "\n".join(["A= B= C= N=0; L=()", *rng.sample(STATEMENTS, 5), launch])
        (tmp_path / "calls").write_text("")
        environment = {"PATH": f"{tmp_path}:/usr/bin:/bin", "OUTSIDE": rng.choice("01")}
        subprocess.run(
            [shutil.which("bash"), "-c", f"({text}\n) 3>&1 | cat"],
            cwd=tmp_path,
            env=environment,
            capture_output=True,
            check=False,
        )
        given = [
            call.split("\0")[:-1] for call in (tmp_path / "calls").read_text().split("\1")[:-1]
        ]
        script = new_script("script")
        script.read(text)
        read = [each for each in script.commands if "vllm" in each.words]
        if not any(each.doubts or unknowns_in(" ".join(each.words)) for each in read):
            assert [each.words[each.words.index("vllm") + 1 :] for each in read] == given, text
            sure += 1
    assert sure > 200


@pytest.fixture
def imported(tmp_path):
    def read(text):
        (tmp_path / "file").write_text(text if isinstance(text, str) else yaml.safe_dump_all(text))
        return sim.import_deployment(tmp_path / "file")

    return read


def pod(*flags, **container):
    return {
        "containers": [
            {"image": "vllm/vllm-openai", "args": ["Qwen/Qwen3-8B", *flags], **container}
        ]
    }


SERVICE = {"image": "vllm/vllm-openai", "command": f"Qwen/Qwen3-8B {TIER}"}


@pytest.mark.parametrize(
    "text",
    [
        f'ARGS="--port 1"\nARGS+=" {TIER}"\n{SERVE} $ARGS',
        f"X=1\n{SERVE} ${{X:+{TIER}}}",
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
        [{"services": {"llm": SERVICE, "debug": SERVICE | {"profiles": ["debug"]}}}],
        [
            {"kind": "Deployment", "spec": pod(TIER)},
            {"kind": "ReplicaSet", "metadata": {"ownerReferences": []}, "spec": pod(TIER)},
        ],
        [pod(extraArgs=TIER.split())],
    ],
    ids=str,
)
def test_one_replica_with_its_tier_and_nothing_unread(imported, text):
    result = imported(text)
    serving, (tier,) = result.scenario.serving, result.scenario.cache.tiers.values()
    assert (serving.replicas, serving.max_num_seqs, tier.capacity_bytes, result.unread) == (
        1,
        1024,
        100 * 2**30,
        [],
    )


@pytest.mark.parametrize(
    ("text", "replicas"),
    [
        (f"for i in $(seq 0 3); do CUDA_VISIBLE_DEVICES=$i {SERVE} --port $((8000 + i)) & done", 4),
        (f"start() {{ {SERVE} --port $1 & }}\nstart 1; start 2; start 3", 3),
        ([{"services": {"llm": SERVICE | {"deploy": {"replicas": "${N:-3}"}}}}], 3),
        ([{"replicas": "3", "spec": pod()}], 3),
        ([{"replicaCount": 3, "spec": pod()}], 3),
    ],
    ids=str,
)
def test_the_replicas_that_it_starts(imported, text, replicas):
    assert imported(text).scenario.serving.replicas == replicas


@pytest.mark.parametrize(
    ("text", "words"),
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
        ([{"services": {"llm": SERVICE | {"env_file": ".env"}}}], "another file"),
        ([{"replicas": "{{ .Values.n }}", "spec": pod()}], "number of replicas"),
    ],
    ids=str,
)
def test_what_cannot_be_worked_out_is_unread(imported, text, words):
    result = imported(text)
    assert (
        any(words in each for each in result.unread)
        and list(result.scenario.unread) == result.unread
    )


def test_what_is_unread_stands_beside_the_verdict_until_it_is_removed(cli, tmp_path):
    (tmp_path / "serve.sh").write_text(f"{SERVE} $ARGS")
    assert "unread: serve.sh" in cli("import", "serve.sh", "--out", "mine.yaml").stderr
    small = sim.load_scenario(tmp_path / "mine.yaml", {"workload.requests": 20, "warmup": 0})
    result = at_load(small, stress=False)
    assert "could not read" in result.verdict.text and any(
        "$ARGS" in each for each in result.warnings
    )
    assert (
        "could not read"
        not in at_load(small.with_overrides({"unread": None}), stress=False).verdict.text
    )


def test_no_further_key_and_no_command_is_shown(imported):
    result = imported(
        f"{SERVE} --api-key a -SECRET1 --max-num-seqs 9 $(./SECRET2 SECRET3) ${{X:+SECRET4}}"
    )
    assert (
        "SECRET" not in json.dumps(result.to_dict()) and result.scenario.serving.max_num_seqs == 9
    )


@pytest.mark.parametrize(
    ("text", "told"),
    [
        (f"{SERVE} \u2013\u2013max-num-seqs 9", "typographic dash"),
        ("f() { f; }; f", "nested too deeply"),
        ("for ((i=0; i<999999999; i++)); do :; done", "limit of 20,000 statements"),
    ],
)
def test_scripts_that_are_refused(imported, text, told):
    with pytest.raises(sim.InputError, match=told):
        imported(text)
