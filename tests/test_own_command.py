"""`export` after `import`: the user's own command, changed only where the scenario has changed."""

import json
import os
import shlex
import subprocess

import pytest

import sim

MODEL = "/models/Llama-3.1-70B-Instruct"
SERVE = f"vllm serve {MODEL} -tp 4 --max-model-len 32768 --port 8001"
LMCACHE = """--kv-transfer-config '{"kv_connector": "LMCacheConnectorV1", "kv_role": "kv_both"}'"""
DISK = (
    f"PYTHONHASHSEED=7 LMCACHE_LOCAL_DISK=/data/kv LMCACHE_MAX_LOCAL_DISK_SIZE=900 {SERVE} "
    f"{LMCACHE}"
)
SGLANG = (
    "sglang serve --model Qwen/Qwen3-8B --enable-hicache --hicache-ratio 3 --hicache-io-backend "
    "direct"
)


def tiering(**extra):
    config = {
        "kv_connector": "OffloadingConnector",
        "kv_role": "kv_both",
        "kv_connector_extra_config": extra,
    }
    return f"--kv-transfer-config '{json.dumps(config, separators=(',', ':'))}'"


OWN_DISK = {
    "spec_name": "TieringOffloadingSpec",
    "secondary_tiers": [{"type": "fs", "root_dir": "/my/kv"}],
    "async_init": True,
}


@pytest.fixture
def again(tmp_path):
    def export(*texts, policy=None, **changes):
        paths = [tmp_path / f"file{i}" for i in range(len(texts))]
        for path, text in zip(paths, texts, strict=True):
            path.write_text(text)
        found = sim.import_deployment(*paths)
        (tmp_path / "saved.yaml").write_text(found.text)
        scenario = sim.load_scenario(
            tmp_path / "saved.yaml", {k.replace("__", "."): v for k, v in changes.items()}
        )
        return sim.export(scenario, policy or found.policy)

    return export


@pytest.mark.parametrize(
    "texts",
    [
        [SERVE],
        [DISK],
        [SGLANG],
        [f"{SERVE} {tiering(cpu_bytes_to_use=10**11, **OWN_DISK)} --no-enable-prefix-caching"],
        [
            (
                "vllm serve Qwen/Qwen3-8B-FP8 -dp 2 --max-num-seq=96 --served-model-name a b "
                "--performance-mode throughput"
            )
        ],
        [
            SERVE,
            "INFO GPU KV cache size: 400,000 tokens\nINFO non-default args: {'block_size': 16}",
        ],
        [
            "trtllm-serve Qwen/Qwen3-8B --tp_size 2 --config my.yaml",
            "kv_cache_config: {host_cache_size: 1000000000}",
        ],
    ],
)
def test_an_unchanged_deployment_comes_back_word_for_word(again, texts):
    result = again(*texts)
    assert shlex.split(result.command, comments=True) == shlex.split(texts[0])
    assert (result.changes, result.files) == ([], {})


@pytest.mark.parametrize(
    ("command", "changes", "lines"),
    [
        (SERVE, {"policy": "with_dram"}, ["+ --kv-offloading-size 465.6613"]),
        (
            SERVE,
            {"serving__tensor_parallel": 8, "serving__replicas": 2},
            ["- -tp 4", "+ -tp 8", "- replicas: 1", "+ replicas: 2"],
        ),
        (
            f"{SERVE} --performance-mode throughput",
            {"serving__max_num_seqs": None},
            ["+ --max-num-seqs 1024"],
        ),
        (
            DISK,
            {"cache__tiers__nvme__capacity": "400 GiB"},
            ["- LMCACHE_MAX_LOCAL_DISK_SIZE=900", "+ LMCACHE_MAX_LOCAL_DISK_SIZE=100"],
        ),
        (
            f"{DISK} --no-enable-prefix-caching",
            {"policy": "hbm"},
            [
                "- LMCACHE_LOCAL_DISK=/data/kv",
                "- LMCACHE_MAX_LOCAL_DISK_SIZE=900",
                f"- {LMCACHE}",
                "- --no-enable-prefix-caching",
            ],
        ),
        (
            f"{SERVE} {tiering(cpu_bytes_to_use=10**11, **OWN_DISK)}",
            {"cache__tiers__dram__capacity": "200 GB"},
            [
                f"- {tiering(cpu_bytes_to_use=10**11, **OWN_DISK)}",
                f"+ {tiering(cpu_bytes_to_use=2 * 10**11, **OWN_DISK)}",
            ],
        ),
        (
            f"{SERVE} --kv-offloading-backend lmcache --kv-offloading-size 1",
            {"policy": "hbm"},
            ["- --kv-offloading-backend lmcache", "- --kv-offloading-size 1"],
        ),
        (
            SGLANG,
            {"cache__tiers__dram__capacity": "50 GB"},
            ["- --hicache-ratio 3", "+ --hicache-size 50"],
        ),
        (
            SGLANG,
            {"policy": "hbm"},
            ["- --enable-hicache", "- --hicache-ratio 3", "- --hicache-io-backend direct"],
        ),
        (
            "vllm serve Qwen/Qwen3-8B -dp 2",
            {"serving__replicas": 3},
            ["- -dp 2", "- replicas: 2", "+ replicas: 3"],
        ),
        (
            "vllm serve Qwen/Qwen3-8B-FP8",
            {"serving__weight_dtype": "bf16"},
            ["- Qwen/Qwen3-8B-FP8", "+ Qwen/Qwen3-8B"],
        ),
    ],
)
def test_a_change_is_the_few_lines_that_differ(again, command, changes, lines):
    assert again(command, **changes).changes == lines


def test_what_is_in_the_users_own_file_is_named(again):
    notes = again(
        f"LMCACHE_CONFIG_FILE=/c.yaml {SERVE} {LMCACHE}",
        "local_disk: /kv\nmax_local_disk_size: 9\n",
        cache__tiers__nvme=None,
    ).notes
    assert any("LMCACHE_CONFIG_FILE names: LMCACHE_LOCAL_DISK" in note for note in notes)
    notes = again(
        "trtllm-serve Qwen/Qwen3-8B --config my.yaml",
        "kv_cache_config: {enable_block_reuse: true}",
        policy="with_dram",
    ).notes
    assert any("kv_cache_config.host_cache_size: 125000000000" in note for note in notes)


SECRETS = [
    "HF_TOKEN=SECRET {}",
    "export AWS_SECRET_ACCESS_KEY=SECRET MY_THING=SECRET OPENAI_APIKEY=SECRET; {}",
    "HF_ENDPOINT=https://me:SECRET@hub/x?sig=SECRET {}",
    """LMCACHE_EXTRA_CONFIG='{{"aws_secret_access_key": "SECRET", "nested": {{"password": 1, """
    """"url": "redis://:SECRET@h"}}}}' {}""",
    "VLLM_OTHER=hf_SECRETSECRETSECRET {}",
    "{} --api-key=SECRET SECRET2 --hf-tok SECRET",
    "{} --otlp-traces-endpoint https://SECRET@collector",
    "{} --some-new-flag sk-SECRETSECRET --another 'Authorization: SECRET' --third "
    "9SECRET1234567890abcdefghijkl",
    "{} --model-loader-extra-config.access_key SECRET",
    """LMCACHE_EXTRA_CONFIG='{{"accessToken": "SECRET", "authToken": "SECRET", "api_keys": """
    """["SECRET"]}}' {}""",
    "LMCACHE_REMOTE_URL=redis://r:6379,password=SECRET {}",
    "LMCACHE_REMOTE_URL=user:SECRET@r:6379 {}",
    "LMCACHE_REMOTE_URL=https://store/SECRET {}",
    "VLLM_API_KEYS=SECRET VLLM_NEW_THING=SECRET {}",
    "{} --ssl-passphrase SECRET --unheard-of SECRET --other=SECRET --third -SECRET SECRET",
    "{} --unheard-of /wJalrSECRET7UtnFEMI7K7MDENG/bPxRfiCY",
    """{} --additional-config '{{"a": ["SECRET", {{"b": "SECRET"}}], "x9SECRET4Tq7": true}}'""",
    """{} --additional-config '["SECRET"]' --hf-overrides '{{"broken": SECRET'""",
    """{} --model-loader-extra-config '{{"store": {{"accessKey": "SECRET"}}}}'""",
]


@pytest.mark.parametrize("form", SECRETS)
def test_no_secret_is_kept(again, tmp_path, form):
    result = again(form.format(SERVE))
    kept = (tmp_path / "saved.yaml").read_text() + json.dumps(result.to_dict())
    assert "SECRET" not in kept.replace("_SECRET_", "") and "--port 8001" in result.command


@pytest.mark.parametrize(
    "flags",
    [
        "--host 0.0.0.0 --dtype bfloat16 --seed 7 --chat-template ./chat.jinja",
        "--tool-call-parser hermes --reasoning-parser qwen3 --attention-backend FLASH_ATTN",
        """--compilation-config '{"cudagraph_mode": "PIECEWISE", "sizes": [1, 2]}' -O3""",
    ],
)
def test_values_that_are_known_to_be_safe_are_kept(again, flags):
    command = f"VLLM_LOGGING_LEVEL=DEBUG CUDA_VISIBLE_DEVICES=0,1,2,3 {SERVE} {flags}"
    assert shlex.split(again(command).command, comments=True) == shlex.split(command)


def test_each_withheld_value_gets_a_variable_of_its_own(again):
    result = again(
        f"""{SERVE} --additional-config '{{"a": {{"id": "one"}}, "b": {{"id": "two"}}}}'"""
    )
    assert (
        "The command starts only if these variables are set: ID_VALUE, ID_2_VALUE." in result.notes
    )


def test_the_command_runs_no_other_and_does_not_start_without_its_key(again, tmp_path):
    command = again(
        f'{SERVE} --api-key old --host $(touch ran) --chat-template "$DIR/it\'s" $MORE'
    ).command
    stub = 'vllm() { printf "%s\\n" "$@"; }\n'
    given = {"PATH": os.environ["PATH"], "HOST": "h", "DIR": "/a b"}

    def started(**more):
        return subprocess.run(
            ["bash", "-c", stub + command],
            env=given | more,
            cwd=tmp_path,
            capture_output=True,
            text=True,
        )

    assert started().stdout == "" and "API_KEY" in started().stderr
    assert started(API_KEY="k").stdout.splitlines()[-6:] == [
        "--api-key",
        "k",
        "--host",
        "h",
        "--chat-template",
        "/a b/it's",
    ]
    assert not (tmp_path / "ran").exists()
