"""Setting up a storage tier: advice about it, exporting and importing it, and probing a disk."""

import sys

import pytest
from pytest import approx

import sim
from sim.decision.calibration.probe_folder import per_byte_and_per_file_s
from sim.interfaces.wording.reason import ReasonKind
from tests.reasons import reason_text
from tests.toy import at_load


def test_the_advice_for_a_file_system_that_loses_to_recomputing_cuts_ttft():
    overrides = {
        "cache.tiers": {"remote": {}},
        "policies": ["hbm", "load"],
        "serving": {"kv_capacity_tokens": 9000, "block_size": 16},
        "model": "llama-3.1-8b",
        "workload": {
            "kind": "shared_prefix",
            "prefixes": 9,
            "prefix_tokens": 4000,
            "requests": 30,
            "rate": 0.2,
        },
    }
    small_files = sim.load_scenario("starter", overrides)
    large_files = small_files.with_overrides({"cache.connector.chunk_tokens": 512})

    before = at_load(small_files, stress=False)
    after = at_load(large_files, stress=False)

    assert "chunk_tokens" in reason_text(before, ReasonKind.SLOW_FILES)
    ttft_before_s = before.policies["load"]["ttft_s"]["mean"]
    ttft_after_s = after.policies["load"]["ttft_s"]["mean"]
    assert ttft_after_s < 0.6 * ttft_before_s


def import_command(folder, command):
    """Return the scenario that is imported from a launch script with this command."""
    launch_script = folder / "start.sh"
    launch_script.write_text(command)
    return sim.import_deployment(launch_script).scenario


@pytest.mark.parametrize(
    ("connector", "tiers", "expected_in_command"),
    [
        ("mooncake", {"remote": {"capacity": "400 GB"}}, "MooncakeStoreConnector"),
        ("vllm_simple", {"dram": {"capacity": "64 GB", "write": "back"}}, '"lazy_offload":true'),
        ("vllm_simple", {"nvme": {"capacity": "640 GB"}}, '"disk_capacity_bytes":320000000000'),
        (
            "vllm",
            {"dram": {"capacity": "64 GB"}, "remote": {"capacity": "1 TB", "stored_as": "objects"}},
            '"type":"obj"',
        ),
        (
            "vllm",
            {"dram": {"capacity": "64 GB"}, "nvme": {"capacity": "1 TB", "read_threads": 4}},
            '"n_read_threads":4',
        ),
    ],
)
def test_an_exported_tier_is_imported_unchanged(tmp_path, connector, tiers, expected_in_command):
    overrides = {
        "model": "llama-3.1-8b",
        "serving": {"tensor_parallel": 2},
        "cache": {"connector": connector, "tiers": tiers},
    }
    original = sim.load_scenario("starter", overrides)

    command = sim.export(original, "load").command
    imported = import_command(tmp_path, command)

    assert expected_in_command in command
    # A command does not state a tier's bandwidth, so the import adds a pessimistic guess.
    without_guesses = {f"cache.tiers.{name}.slowest_read_bandwidth": None for name in tiers}
    assert imported.with_overrides(without_guesses).cache == original.cache


def test_an_environment_variable_selects_vllms_simple_connector(tmp_path):
    command = "VLLM_USE_SIMPLE_KV_OFFLOAD=1 vllm serve Qwen/Qwen3-8B --kv-offloading-size 20"

    cache = import_command(tmp_path, command).cache

    assert cache.connector.name == "vllm_simple"
    assert cache.tiers["dram"].capacity_bytes == 20 * 2**30


@pytest.fixture(scope="module")
def probed_folder(tmp_path_factory):
    return tmp_path_factory.mktemp("probed")


@pytest.fixture(scope="module")
def probe_without_torch(probed_folder):
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(sys.modules, "torch", None)
        return sim.probe(probed_folder)


def test_probe_describes_a_folder_as_a_tier_with_the_measured_speed(probe_without_torch):
    scenario = sim.load_scenario("starter", {"cache.tiers.nvme": probe_without_torch.tier})

    measured_bytes_per_s = probe_without_torch.measured["disk_thread_bytes_per_s"]
    assert scenario.cache.tiers["nvme"].thread_bytes_per_s == approx(measured_bytes_per_s, rel=0.01)


def test_probe_without_torch_names_the_extra_that_a_gpu_profile_needs(probe_without_torch):
    assert probe_without_torch.profile is None
    assert "[probe]" in probe_without_torch.warnings[-1]


@pytest.mark.usefixtures("probe_without_torch")
def test_probe_leaves_no_files_behind(probed_folder):
    assert list(probed_folder.iterdir()) == []


def test_probe_separates_the_time_per_file_from_the_time_per_byte():
    # The probe reads files of 256 KiB and of 14 MiB. Here each takes 2 ms, plus 1 ns for each byte.
    small_file_s = 0.002 + 2**18 / 1e9
    large_file_s = 0.002 + 14 * 2**20 / 1e9

    byte_s, file_s = per_byte_and_per_file_s(small_file_s, large_file_s)

    assert byte_s == approx(1e-9)
    assert file_s == approx(0.002)


def test_noisy_timings_give_no_time_per_file():
    small_file_s = 0.03
    large_file_s = 0.014

    _, file_s = per_byte_and_per_file_s(small_file_s, large_file_s)

    assert file_s == 0
