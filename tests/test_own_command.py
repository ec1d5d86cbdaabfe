"""`export` after `import` gives the user's own command, changed only where the scenario changed."""

import shlex

import pytest

from tests.deployment_files import import_then_export, transfer_flag

SERVE = "vllm serve /models/Llama-3.1-70B-Instruct -tp 4 --max-model-len 32768 --port 8001"
LMCACHE_FLAG = (
    """--kv-transfer-config '{"kv_connector": "LMCacheConnectorV1", "kv_role": "kv_both"}'"""
)
LMCACHE_WITH_DISK = (
    "PYTHONHASHSEED=7 LMCACHE_LOCAL_DISK=/data/kv LMCACHE_MAX_LOCAL_DISK_SIZE=900 "
    f"{SERVE} {LMCACHE_FLAG}"
)
HICACHE = (
    "sglang serve --model Qwen/Qwen3-8B --enable-hicache --hicache-ratio 3 "
    "--hicache-io-backend direct"
)


def tiering_flag(host_bytes):
    """Return an offloading flag with a folder and a key (async_init) that kvworth never writes."""
    extra_config = {
        "cpu_bytes_to_use": host_bytes,
        "spec_name": "TieringOffloadingSpec",
        "secondary_tiers": [{"type": "fs", "root_dir": "/my/kv"}],
        "async_init": True,
    }
    return transfer_flag(
        kv_connector="OffloadingConnector",
        kv_role="kv_both",
        kv_connector_extra_config=extra_config,
    )


@pytest.mark.parametrize(
    ("command", "other_files"),
    [
        (SERVE, []),
        (LMCACHE_WITH_DISK, []),
        (HICACHE, []),
        (f"{SERVE} {tiering_flag(10**11)} --no-enable-prefix-caching", []),
        (
            "vllm serve Qwen/Qwen3-8B-FP8 -dp 2 --max-num-seq=96 --served-model-name a b "
            "--performance-mode throughput",
            [],
        ),
        (
            SERVE,
            ["INFO GPU KV cache size: 400,000 tokens\nINFO non-default args: {'block_size': 16}"],
        ),
        (
            "trtllm-serve Qwen/Qwen3-8B --tp_size 2 --config my.yaml",
            ["kv_cache_config: {host_cache_size: 1000000000}"],
        ),
    ],
)
def test_an_unchanged_deployment_comes_back_word_for_word(tmp_path, command, other_files):
    result = import_then_export(tmp_path, command, *other_files)

    assert shlex.split(result.command, comments=True) == shlex.split(command)
    assert result.changes == []
    assert result.files == {}


@pytest.mark.parametrize(
    ("command", "changes", "diff"),
    [
        (
            SERVE,
            {"serving.tensor_parallel": 8, "serving.replicas": 2},
            ["- -tp 4", "+ -tp 8", "- replicas: 1", "+ replicas: 2"],
        ),
        # Throughput mode would double the default limit, so the default has to be written out.
        (
            f"{SERVE} --performance-mode throughput",
            {"serving.max_num_seqs": None},
            ["+ --max-num-seqs 1024"],
        ),
        # LMCache's size is for each of the 4 ranks.
        (
            LMCACHE_WITH_DISK,
            {"cache.tiers.nvme.capacity": "400 GiB"},
            ["- LMCACHE_MAX_LOCAL_DISK_SIZE=900", "+ LMCACHE_MAX_LOCAL_DISK_SIZE=100"],
        ),
        (
            f"{SERVE} {tiering_flag(10**11)}",
            {"cache.tiers.dram.capacity": "200 GB"},
            [f"- {tiering_flag(10**11)}", f"+ {tiering_flag(2 * 10**11)}"],
        ),
        (
            HICACHE,
            {"cache.tiers.dram.capacity": "50 GB"},
            ["- --hicache-ratio 3", "+ --hicache-size 50"],
        ),
        # Three replicas cannot be started in pairs.
        (
            "vllm serve Qwen/Qwen3-8B -dp 2",
            {"serving.replicas": 3},
            ["- -dp 2", "- replicas: 2", "+ replicas: 3"],
        ),
        (
            "vllm serve Qwen/Qwen3-8B-FP8",
            {"serving.weight_dtype": "bf16"},
            ["- Qwen/Qwen3-8B-FP8", "+ Qwen/Qwen3-8B"],
        ),
    ],
)
def test_a_changed_scenario_changes_only_the_flags_that_differ(tmp_path, command, changes, diff):
    assert import_then_export(tmp_path, command, changes=changes).changes == diff


@pytest.mark.parametrize(
    ("command", "policy", "diff"),
    [
        # The added tier is half of the replica's 1 TB of host memory, in GiB.
        (SERVE, "with_dram", ["+ --kv-offloading-size 465.6613"]),
        (
            f"{LMCACHE_WITH_DISK} --no-enable-prefix-caching",
            "hbm",
            [
                "- LMCACHE_LOCAL_DISK=/data/kv",
                "- LMCACHE_MAX_LOCAL_DISK_SIZE=900",
                f"- {LMCACHE_FLAG}",
                "- --no-enable-prefix-caching",
            ],
        ),
        (
            f"{SERVE} --kv-offloading-backend lmcache --kv-offloading-size 1",
            "hbm",
            ["- --kv-offloading-backend lmcache", "- --kv-offloading-size 1"],
        ),
        (
            HICACHE,
            "hbm",
            ["- --enable-hicache", "- --hicache-ratio 3", "- --hicache-io-backend direct"],
        ),
    ],
)
def test_another_policy_changes_only_the_cache_flags(tmp_path, command, policy, diff):
    assert import_then_export(tmp_path, command, policy=policy).changes == diff


def test_a_note_names_the_settings_to_remove_from_the_users_file(tmp_path):
    command = f"LMCACHE_CONFIG_FILE=/c.yaml {SERVE} {LMCACHE_FLAG}"
    config = "local_disk: /kv\nmax_local_disk_size: 9\n"

    result = import_then_export(tmp_path, command, config, changes={"cache.tiers.nvme": None})

    assert any("LMCACHE_CONFIG_FILE names: LMCACHE_LOCAL_DISK" in note for note in result.notes)


def test_a_note_names_the_settings_to_add_to_the_users_file(tmp_path):
    command = "trtllm-serve Qwen/Qwen3-8B --config my.yaml"
    config = "kv_cache_config: {enable_block_reuse: true}"

    result = import_then_export(tmp_path, command, config, policy="with_dram")

    assert any("kv_cache_config.host_cache_size: 125000000000" in note for note in result.notes)
