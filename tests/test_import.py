"""From the files of a deployment to a scenario."""

import json
import os
from functools import reduce

import pytest
import yaml
from pytest import approx

import sim

GIB = 2**30
MODEL = "meta-llama/Llama-3.1-70B-Instruct"
FLAGS = "--tensor-parallel-size 4 --max-num-seqs 96 --kv-cache-dtype fp8 --kv-offloading-size 200"
COMMAND = f"vllm serve {MODEL} {FLAGS}\n"


@pytest.fixture
def imported(tmp_path):
    def read(*texts, **options):
        paths = [tmp_path / f"file{i}" for i in range(len(texts))]
        for path, text in zip(paths, texts, strict=True):
            path.write_bytes(text if isinstance(text, bytes) else text.encode())
        result = sim.import_deployment(*paths, **options)
        (saved := tmp_path / "saved.yaml").write_text(result.text)
        assert sim.load_scenario(saved).to_dict() == result.scenario.to_dict()
        return result

    return read


def test_a_command_becomes_a_scenario_whose_values_name_their_source(imported):
    result = imported(COMMAND.strip() + " --port 8000 --enforce-eager", hardware="h200")
    serving, cache = result.scenario.serving, result.scenario.cache
    assert (
        result.scenario.model.name,
        serving.engine,
        serving.tensor_parallel,
        serving.kv_dtype,
    ) == ("llama-3.1-70b", "vllm", 4, "fp8")
    assert (cache.connector.name, cache.tiers["dram"].capacity_bytes, result.policy) == (
        "vllm",
        200 * GIB,
        "load",
    )
    assert (
        "max_num_seqs: 96  # file0: --max-num-seqs" in result.text
        and "hardware: h200  # --hardware" in result.text
    )
    assert result.ignored == ["file0: --port", "file0: --enforce-eager"]
    assert any("traffic is only an example" in text for text in result.assumed)


ARGS = [MODEL, *FLAGS.split()]
SAME = {
    "windows": ("\ufeff" + COMMAND.replace(" --", " \\\n  --")).replace("\n", "\r\n"),
    "utf-16": COMMAND.encode("utf-16"),
    "comments": (
        f"#!/bin/bash\n# it's for prod\n# vllm serve other --tp 8\nset -e\nvllm serve {MODEL} \\ \n"
        f"  # the flags\n  {FLAGS}  # done\n"
    ),
    "equals and underscores": (
        f"python3 -m vllm.entrypoints.openai.api_server --model={MODEL} -tp 4 --max_num_seqs=96 "
        "--kv_cache_dtype fp8_e4m3 --kv-offloading-size=200"
    ),
    "variables": (
        f'M="{MODEL}"\nexport TP=${{TP:-4}}\nMORE="--max-num-seqs 96"\nA=(--kv-cache-dtype fp8\n)\n'
        'A+=(--kv-offloading-size 200)\necho "at $(date)"\n'
        f'nohup /opt/bin/vllm serve "$M" -tp $TP $MORE "${{A[@]}}" > log 2>&1 &\nwait'
    ),
    "here-document": f"cat <<EOF > x\nit's\nEOF\n{COMMAND}",
    "docker": (
        "docker run --gpus all -v /data/vllm:/cache -p 8000:8000 -e HF_HOME=/c \\\n"
        f" vllm/vllm-openai:latest --model {MODEL} {FLAGS}"
    ),
    "docker and sh": f"docker run --entrypoint bash my/image -c 'cd /x && {COMMAND}'",
    "compose": yaml.safe_dump(
        {
            "services": {
                "db": {"image": "redis"},
                "llm": {"image": "vllm/vllm-openai", "command": f"--model {MODEL}\n{FLAGS}"},
            }
        }
    ),
    "manifest": "apiVersion: v1\nkind: Service\n---\n"
    + yaml.safe_dump(
        {
            "kind": "Deployment",
            "spec": {
                "template": {
                    "spec": {
                        "containers": [
                            {
                                "image": "x",
                                "command": ["vllm", "serve"],
                                "args": ["$(M)", *ARGS[1:]],
                                "env": [{"name": "M", "value": MODEL}],
                            }
                        ]
                    }
                }
            },
        }
    ),
    "manifest and sh": json.dumps(
        {
            "kind": "Pod",
            "spec": {
                "containers": [
                    {
                        "image": "x",
                        "command": ["/bin/sh", "-c"],
                        "args": [COMMAND.replace(" --", " \\\n --")],
                    }
                ]
            },
        },
        indent=1,
    ),
    "json flag": (
        f"""vllm serve {MODEL} {FLAGS.rpartition(" --")[0]} --kv-transfer-config """
        f"""'{{"kv_connector": "OffloadingConnector", "kv_role": "kv_both", """
        f""""kv_connector_extra_config": {{"cpu_bytes_to_use": {200 * GIB}}}}}'"""
    ),
    "log": (
        "llm-1 | \x1b[36m(APIServer pid=1)\x1b[0m INFO 12-01 [utils.py:2] non-default args: "
        f"{{'model_tag': '{MODEL}', 'tensor_parallel_size': 4, 'max_num_seqs': 96, "
        f"'kv_cache_dtype': 'fp8', 'kv_offloading_size': 200.0}}\r\n"
    ),
}


@pytest.mark.parametrize("form", SAME)
def test_every_form_gives_the_same_scenario(imported, form):
    alike = {"serving.routing": None, "deployed": None}
    one, other = (
        imported(text).scenario.with_overrides(alike).to_dict() for text in (SAME[form], COMMAND)
    )
    assert one == other


@pytest.mark.parametrize(
    ("beside", "router"),
    [
        ([], "dynamo"),
        (["kind: Service"], "random"),
        (["kind: Service", "kind: InferencePool"], "llm_d"),
    ],
)
def test_a_plain_service_routes_at_random_and_that_is_listed_as_assumed(imported, beside, router):
    result = imported(COMMAND, *beside)
    assert result.scenario.serving.routing.kind == router
    assert any(
        ("at random" in text) is (router == "random") for text in result.assumed if "rout" in text
    )


def test_a_manifest_gives_replicas_and_hardware(imported):
    pod = {
        "nodeSelector": {"nvidia.com/gpu.product": "NVIDIA-H200"},
        "containers": [{"image": "vllm/vllm-openai:v0.10.1", "args": ARGS}],
    }
    scenario = imported(
        yaml.safe_dump({"kind": "Deployment", "spec": {"replicas": 3, "template": {"spec": pod}}})
    ).scenario
    assert (scenario.serving.replicas, scenario.hardware.name, scenario.serving.engine) == (
        3,
        "h200",
        "vllm-2025",
    )


LMCACHE = (
    f"""vllm serve {MODEL} -tp 4 --kv-transfer-config '{{"kv_connector":"LMCacheConnectorV1"}}'"""
)
SGLANG = f"python -m sglang.launch_server --model-path {MODEL} --tp 4 --enable-hierarchical-cache"


@pytest.mark.parametrize(
    ("texts", "connector", "sizes"),
    [
        (
            [
                (
                    "LMCACHE_MAX_LOCAL_CPU_SIZE=50 LMCACHE_LOCAL_DISK=kv "
                    f"LMCACHE_MAX_LOCAL_DISK_SIZE=900 {LMCACHE}"
                )
            ],
            "lmcache",
            [200 * GIB, 3600 * GIB],
        ),
        (
            [LMCACHE, "chunk_size: 256\nlocal_cpu: true\nmax_local_cpu_size: 50\n"],
            "lmcache",
            [200 * GIB],
        ),
        (
            [f"export LMCACHE_MAX_LOCAL_CPU_SIZE=60\n{LMCACHE}", "max_local_cpu_size: 50\n"],
            "lmcache",
            [240 * GIB],
        ),
        ([LMCACHE], "lmcache", [20 * GIB]),
        (
            [
                (
                    "lmcache server --l1-size-gb 300 &\n"
                    f"vllm serve {MODEL} -tp 4 --kv-offloading-backend lmcache "
                    "--kv-offloading-size 9"
                )
            ],
            "lmcache_server",
            [300 * GIB],
        ),
        ([f"{SGLANG} --hicache-size 50"], "hicache", [200e9]),
        ([f"{SGLANG} --max-total-tokens 400000"], "hicache", [2 * 400_000 * 327_680]),
        (
            [
                SGLANG,
                "[TP0] Allocating kv hierarchical KV host pool: 800000 tokens, 104.86 GB host "
                "memory.",
            ],
            "hicache",
            [4 * 104.86e9],
        ),
    ],
)
def test_each_products_gigabytes(imported, texts, connector, sizes):
    cache = imported(*texts).scenario.cache
    assert (cache.connector.name, [tier.capacity_bytes for tier in cache.tiers.values()]) == (
        connector,
        approx(sizes),
    )


@pytest.mark.parametrize(
    ("command", "shape"),
    [
        ("vllm serve Qwen/Qwen3-32B -tp 2 -dp 4", (4, 2, 1, 1)),
        ("vllm serve deepseek-ai/DeepSeek-R1 -dp 8 --enable-expert-parallel", (1, 8, 8, 8)),
        ("vllm serve Qwen/Qwen3-235B-A22B-FP8 -tp 4 -dp 2 --enable-expert-parallel", (1, 8, 2, 8)),
        (
            "sglang serve --model-path deepseek-ai/DeepSeek-V3.1 --tp 8 --dp 8 "
            "--enable-dp-attention",
            (1, 8, 8, 1),
        ),
        ("sglang serve --model-path deepseek-ai/DeepSeek-V3 --tp 8 --attn-dp-size 8", (1, 8, 8, 1)),
        ("sglang serve --model-path Qwen/Qwen3-32B --tp 2 --dp 4", (4, 2, 1, 1)),
    ],
)
def test_data_parallelism_is_replicas_or_groups_of_attention(imported, command, shape):
    serving = imported(command, hardware="b200").scenario.serving
    assert (
        serving.replicas,
        serving.accelerators,
        serving.attention_groups,
        serving.expert_parallel,
    ) == shape


def offloading(**keys):
    config = {"kv_connector": "OffloadingConnector", "kv_connector_extra_config": keys}
    return f"vllm serve {MODEL} -tp 4 --kv-transfer-config '{json.dumps(config)}'"


@pytest.mark.parametrize(
    ("command", "path", "value"),
    [
        (f"{COMMAND.strip()} --device-memory-utilization 0.8", "serving.memory_utilization", 0.8),
        (
            f"{COMMAND.strip()} --performance-mode throughput",
            "serving.max_num_batched_tokens",
            16_384,
        ),
        (f"{COMMAND.strip()} --performance-mode throughput", "serving.max_num_seqs", 96),
        (f"vllm serve {MODEL} -tp 4 --kv-offloading-backend lmcache", "cache.tiers", {}),
        (offloading(cpu_bytes_to_use=10**9, block_size=256), "cache.connector.chunk_tokens", 256),
        (offloading(cpu_bytes_to_use=10**9, block_size=256), "serving.block_size", 64),
        (
            f"vllm serve --trust-remote-code {MODEL} --tensor-par 4 --max-num-seq 7",
            "serving.max_num_seqs",
            7,
        ),
        (
            f"""TPU_OFFLOAD_NUM_CPU_CHUNKS=1000 vllm serve {MODEL} -tp 4 --kv-transfer-config """
            f"""'{{"kv_connector":"TPUOffloadConnector"}}'""",
            "cache.tiers.dram.capacity",
            "20000 MiB",
        ),
        (f"trtllm-serve {MODEL} --tp_size 4 --max_batch_size 64", "serving.max_num_seqs", 64),
        (
            f"""lmcache server --l1-size-gb 9 --l2-adapter '{{"type":"fs"}}' --l2-adapter """
            f"""'{{"type":"s3"}}' &\nsglang serve --model {MODEL} --tp 4 --enable-lmcache""",
            "cache.tiers.remote.medium",
            "remote",
        ),
        (
            f"INFO non-default args: {{'model': '{MODEL}', 'tensor_parallel_size': 4, "
            "'kv_transfer_config': KVTransferConfig(kv_connector='OffloadingConnector', "
            f"kv_connector_extra_config={{'cpu_bytes_to_use': 1000000000, 'secondary_tiers': "
            f"[{{'type': 'fs', 'root_dir': '/kv'}}]}})}}",
            "cache.tiers.nvme.medium",
            "nvme",
        ),
        (
            "server_args=ServerArgs(model_path='Qwen/Qwen3-30B-A3B', tp_size=8, dp_size=1, "
            "attn_dp_size=8)",
            "serving.data_parallel_attention",
            True,
        ),
        (
            "server_args=ServerArgs(model_path='openai/gpt-oss-20b')\n"
            + "".join(
                (
                    f"[TP0] Allocating {pool} hierarchical KV host pool: 8 tokens, {gb} GB host "
                    "memory.\n"
                )
                for pool, gb in (("full", 30), ("swa", 12), ("full", 30))
            ),
            "cache.tiers.dram.capacity",
            "42 GB",
        ),
        (SGLANG.replace("hierarchical-cache", "hicache"), "cache.connector.name", "hicache"),
        (f"{SGLANG} --hicache-storage-backend fast_file", "cache.tiers.nvme.medium", "nvme"),
        (
            f"{SGLANG} --hicache-storage-backend file --hicache-host-memory-mode buffer_only",
            "cache.tiers.dram",
            None,
        ),
        (
            f"{SGLANG} --hicache-storage-prefetch-policy wait_complete",
            "cache.connector.staging_timeout",
            "unlimited",
        ),
    ],
)
def test_flags_mean_what_they_do_in_the_engines(imported, command, path, value):
    assert reduce(dict.get, path.split("."), imported(command).scenario.to_dict()) == value


def pool(role, ranks, **more):
    return {
        "replicas": ranks // 2,
        "containers": [
            {
                "image": "vllm/vllm-openai",
                "args": [
                    MODEL,
                    "-tp",
                    str(ranks),
                    "--kv-transfer-config",
                    json.dumps({"kv_connector": "NixlConnector", "kv_role": role}),
                ],
                **more,
            }
        ],
    }


STACK = [
    {
        "repository": "lmcache/vllm-openai",
        "tag": "latest",
        "modelURL": MODEL,
        "replicaCount": ranks // 2,
        "vllmConfig": {"tensorParallelSize": ranks},
        "lmcacheConfig": {"enabled": True, "kvRole": role, "enablePD": True},
    }
    for role, ranks in (("kv_producer", 4), ("kv_consumer", 8))
]
POOLS = {
    "roles": [
        {"kind": "Deployment", "spec": pool("kv_producer", 4)},
        {"kind": "Deployment", "spec": pool("kv_consumer", 8)},
    ],
    "labels": [
        {"metadata": {"labels": {"llm-d.ai/role": role}}, "spec": pool("kv_both", ranks)}
        for role, ranks in (("decode", 8), ("prefill", 4))
    ],
    "llm-d's values": [
        {"modelArtifacts": {"uri": f"hf://{MODEL}"}}
        | {
            role: {
                "replicas": ranks // 2,
                "parallelism": {"tensor": ranks},
                "containers": [{"image": "x", "modelCommand": "vllmServe"}],
            }
            for role, ranks in (("decode", 8), ("prefill", 4))
        }
    ],
    "the production stack's values": [{"servingEngineSpec": {"modelSpec": STACK}}],
}


@pytest.mark.parametrize("form", POOLS)
def test_two_pools(imported, form):
    result = imported(yaml.safe_dump_all(POOLS[form]))
    serving = result.scenario.serving
    assert (
        serving.prefill.replicas,
        serving.prefill.tensor_parallel,
        serving.replicas,
        serving.tensor_parallel,
    ) == (2, 4, 4, 8)
    assert result.unread == [] and not result.scenario.cache.tiers


def test_the_production_stacks_values_give_lmcaches_tier(imported):
    model = STACK[0] | {"lmcacheConfig": {"enabled": True, "cpuOffloadingBufferSize": "30"}}
    scenario = imported(yaml.safe_dump({"servingEngineSpec": {"modelSpec": [model]}})).scenario
    assert (scenario.serving.replicas, scenario.cache.tiers["dram"].capacity_bytes) == (
        2,
        120 * GIB,
    )


@pytest.mark.parametrize(
    ("command", "file"),
    [
        (f"vllm serve {MODEL} -tp 4 --config c.yaml", "max-num-seqs: 9"),
        (f"LMCACHE_CONFIG_FILE=c.yaml {LMCACHE}", "chunk_size: 512"),
        (
            LMCACHE.replace("LMCacheConnectorV1", "MooncakeStoreConnector"),
            '{"global_segment_size": "80GB"}',
        ),
    ],
)
def test_a_file_of_settings_is_unread_until_it_is_given(imported, command, file):
    assert (len(imported(command).unread), imported(command, file).unread) == (1, [])


def test_a_number_of_host_blocks_is_the_tiers_size(imported):
    tier = imported(offloading(num_cpu_blocks=1000, block_size=256)).scenario.cache.tiers["dram"]
    assert tier.capacity_bytes == 1000 * 256 * 327_680


LOG = (
    "INFO Available KV cache memory: 30.00 GiB\n"
    "INFO GPU KV cache size: 999,936 tokens, Maximum concurrency for 131,072 tokens per request: "
    "7.6x\n"
)


def test_a_logged_token_count_is_trusted_only_without_windows(imported):
    assert imported(COMMAND, LOG).scenario.serving.kv_capacity_tokens == 999_936
    windowed = imported("vllm serve openai/gpt-oss-120b -tp 2", LOG)
    assert windowed.scenario.serving.kv_capacity_tokens == 60 * GIB // 73_728
    assert any("overstates" in text for text in windowed.ignored)


def scrape(requests, stamp=""):
    each = {
        "prompt_tokens_total": 4000,
        "generation_tokens_total": 100,
        "prefix_cache_queries_total": 4000,
        "prefix_cache_hits_total": 2400,
        "time_to_first_token_seconds_count": 1,
        "time_to_first_token_seconds_sum": 0.2,
    }
    lines = [
        f'vllm:{name}{{engine="0",model_name="{MODEL}"}} {value * requests:e}{stamp}'
        for name, value in each.items()
    ]
    return (
        "HTTP/1.1 200 OK\r\n\r\n# TYPE vllm:prompt_tokens counter\r\n" + "\r\n".join(lines) + "\r\n"
    )


def test_metrics_give_the_traffic_and_are_set_beside_a_simulation(imported):
    command = f"vllm serve {MODEL} -tp 4"
    result = imported(command, scrape(1600, " 1790000600000"), scrape(1000, " 1790000000000"))
    workload = result.scenario.workload
    assert (
        workload.rate,
        workload.prefix_tokens.mean,
        workload.suffix_tokens.mean,
        workload.output_tokens.mean,
    ) == (1, 2400, 1600, 100)
    assert (result.observed["hit_rate"], result.observed["ttft_s"]) == approx((0.6, 0.2))
    assert (
        result.simulated["hit_rate"] == approx(0.6, abs=0.03) and "200 ms observed" in result.text
    )
    assert any("not the pattern of reuse" in text for text in result.assumed)
    assert imported(command, scrape(600), interval_s=1200).scenario.workload.rate == 0.5
    assert any("rate is a guess" in text for text in imported(command, scrape(600)).assumed)


def test_the_times_of_two_pages_files_give_the_interval(tmp_path):
    for name, requests, saved_s in (("a", 100, 1000), ("b", 160, 1120)):
        (tmp_path / name).write_text(scrape(requests))
        os.utime(tmp_path / name, (saved_s, saved_s))
    assert (
        sim.import_deployment(
            tmp_path / "a", tmp_path / "b", hardware="b200"
        ).scenario.workload.rate
        == 0.5
    )


def test_an_inference_perf_config_is_the_workload(imported):
    shared = (
        "{num_groups: 8, num_prompts_per_group: 5, system_prompt_len: 2000, question_len: 100, "
        "output_len: 50}"
    )
    config = (
        f"load: {{type: poisson, stages: [{{rate: 2, duration: 60}}]}}\ndata:\n"
        f"  type: shared_prefix\n  shared_prefix: {shared}\n"
    )
    workload = imported(COMMAND, config).scenario.workload
    assert (workload.prefixes, workload.prompts_per_prefix, workload.prefix_tokens.mean) == (
        8,
        5,
        2000,
    )
    assert [(stage.rate, stage.duration_s) for stage in workload.stages] == [(2, 60)]


def test_nothing_is_run_and_no_secret_is_copied(cli, tmp_path):
    (tmp_path / "serve.sh").write_text(
        "export HF_TOKEN=SECRET1 VLLM_API_KEY=SECRET2 LMCACHE_REMOTE_URL=redis://u:SECRET3@h "
        "LMCACHE_EXTRA_CONFIG=SECRET4\n"
        "touch ran; X=$(touch ran) Y=`touch ran`\n"
        f"{LMCACHE} --api-key SECRET5 SECRET6 --hf-token=SECRET7 --admin-key -SECRET8\n"
    )
    said = (
        str(cli("import", "serve.sh", "--json"))
        + cli("import", "serve.sh", "--out", "mine.yaml").stderr
    )
    assert "SECRET" not in said + (tmp_path / "mine.yaml").read_text() and "--api-key" in said
    assert not (tmp_path / "ran").exists()
    assert "exists already" in cli("import", "serve.sh", "--out", "mine.yaml", status=2).stderr


@pytest.mark.parametrize(
    ("texts", "told"),
    [
        (["ls -l\n"], "found nothing of vLLM"),
        (
            ["vllm serve https://u:SECRET@h/maker/Unknown-9B?t=SECRET"],
            "'Unknown-9B' is no catalog model; give --model",
        ),
        ([f"vllm serve {MODEL} -tp $GPUS"], "-tp: its value is a variable"),
        ([f"vllm serve {MODEL} -tp four"], "-tp: its value is not a whole number"),
        (
            [f"vllm serve {MODEL} -tp 4 --gpu-memory-utilization 90"],
            "--gpu-memory-utilization: serving.memory_utilization: must be",
        ),
        ([f"vllm serve {MODEL}"], "does not fit on 1 x h100-sxm.*--hardware"),
        ([f"vllm serve {MODEL} --kv-transfer-config {{a:b}}"], "expected a JSON object"),
        (["vllm serve 'x"], "quote is never closed"),
        ([COMMAND + COMMAND.replace("96", "9")], "differ in --max-num-seqs"),
        ([COMMAND, SGLANG], "import one deployment"),
        ([COMMAND, scrape(5), scrape(5)], "no requests between the two pages"),
        (["A=xx\n" + "A=$A$A\n" * 60], "expand past the limit"),
        (["echo\n" * 60_000], "limit of 256,000 bytes"),
    ],
)
def test_bad_input_names_its_cause(imported, texts, told):
    with pytest.raises(sim.InputError, match=told) as error:
        imported(*texts)
    assert "SECRET" not in str(error.value)
