"""Expert and pipeline parallelism, speculation and the prefill pool."""

import pytest
from pytest import approx

import sim
from sim.decision.sizing.shapes import shapes_to_try
from sim.simulator.physics.step import StepModel
from sim.simulator.physics.topology import Topology
from tests.toy import at_load, play

DOCUMENTS = {
    "kind": "shared_prefix",
    "prefixes": 30,
    "prefix_tokens": 3000,
    "suffix_tokens": 100,
    "output_tokens": {"dist": "uniform", "min": 50, "max": 150},
    "requests": 120,
    "concurrency": 16,
}
WIDE = {"tensor_parallel": 8, "expert_parallel": 8, "data_parallel_attention": True}


def served(serving, model="deepseek-v3", hardware="b200", workload=None, **sections):
    data = {
        "model": model,
        "hardware": hardware,
        "serving": serving,
        "workload": DOCUMENTS | (workload or {}),
    }
    return sim.load_scenario({"policies": ["hbm"], "warmup": 0, **data, **sections})


def figures(serving, **options):
    return next(iter(at_load(served(serving, **options), stress=False).policies.values()))


def step(serving, **options):
    scenario = served(serving, **options)
    return StepModel(scenario.model, scenario.hardware, scenario.serving)


def capacity(**serving):
    return sim.size("deepseek-v3", tokens=1, hardware="b200", **serving).models[0][
        "kv_capacity_tokens"
    ]


def test_a_parallelism_of_one_changes_nothing():
    ones = {"expert_parallel": 1, "pipeline_parallel": 1}
    assert figures({"tensor_parallel": 8} | ones) == figures({"tensor_parallel": 8})


@pytest.mark.parametrize(
    "serving",
    [{"tensor_parallel": 8}, WIDE, {"tensor_parallel": 4, "pipeline_parallel": 2}],
    ids=str,
)
@pytest.mark.parametrize("clients", [1, 64])
@pytest.mark.parametrize("draft_layers", [0, 1])
def test_speculation_that_keeps_nothing_is_never_faster(serving, clients, draft_layers):
    drafts = {"tokens": 3, "draft_layers": draft_layers}
    plain, useless, useful = (
        figures(serving | extra, workload={"concurrency": clients, "prefix_tokens": 100})
        for extra in (
            {},
            {"speculative": drafts | {"acceptance": 0}},
            {"speculative": drafts | {"acceptance": 0.9}},
        )
    )
    assert useful["tpot_s"]["mean"] < plain["tpot_s"]["mean"] < useless["tpot_s"]["mean"]
    assert useless["output_tokens_per_s"] < plain["output_tokens_per_s"]


def test_speculation_by_hand(tmp_path):
    """A step verifies 4 tokens in 4 ms and gains 1 + 1/2 + 1/4 + 1/8 of them."""
    drafts = {"serving.speculative": {"tokens": 3, "acceptance": 0.5, "draft_layers": 0}}
    rows, _ = play(tmp_path, [(0, "A", 301)], "hbm", overrides=drafts)
    assert (rows.ttft_s[0], rows.tpot_s[0]) == approx((0.501, 0.004 / 1.875))


def test_a_step_with_prefill_keeps_its_accepted_drafts(tmp_path):
    """Each of the 20 steps beside the long prompt gains 4 tokens, so the first answer ends with the
    20th.
    """
    drafts = {"serving.speculative": {"tokens": 3, "acceptance": 1, "draft_layers": 0}}
    overrides = drafts | {"serving.max_num_batched_tokens": 501}
    rows, _ = play(
        tmp_path, [(0, "A", 81), (0, "B" * 40)], "hbm", overrides=overrides, capacity=30_000
    )
    assert rows.e2e_s[0] == approx(21 * 0.501)


def test_a_draft_layer_takes_weights_and_kv():
    plain, drafting = (
        sim.size("deepseek-v3", tokens=1, speculative=each).models[0]
        for each in (None, {"tokens": 1, "acceptance": 1})
    )
    assert drafting["kv_bytes"] == 62 * 1152
    assert drafting["weight_bytes"] == approx(plain["weight_bytes"] * 62 / 61, rel=1e-3)


@pytest.mark.parametrize(("budget", "ttft_s"), [(8000, 2.001), (667, 2.001 * (3 + 1) / (3 * 2))])
def test_a_pipeline_speeds_up_only_a_prompt_of_several_chunks(tmp_path, budget, ttft_s):
    overrides = {"serving.pipeline_parallel": 2, "serving.max_num_batched_tokens": budget}
    rows, run = play(tmp_path, [(0, "AAAA", 11)], "hbm", overrides=overrides, capacity=9000)
    assert (rows.ttft_s[0], rows.tpot_s[0], run["usd_per_hour"]) == approx(
        (ttft_s, 0.001, 7.2), rel=1e-4
    )


def test_a_full_pipeline_multiplies_throughput(tmp_path):
    requests = [(0, chr(0x100 + i), 100) for i in range(100)]
    one, two = (
        play(
            tmp_path,
            requests,
            "hbm",
            overrides={"serving.pipeline_parallel": n, "serving.max_num_batched_tokens": 500},
            capacity=99_000,
        )[1]
        for n in (1, 2)
    )
    assert two["output_tokens_per_s"] == approx(2 * one["output_tokens_per_s"], rel=0.02)


def test_latent_kv_is_copied_over_ranks_but_split_over_stages_and_groups():
    by_ranks = capacity(tensor_parallel=8)
    assert capacity(tensor_parallel=8, expert_parallel=8) == by_ranks
    assert capacity(tensor_parallel=4, pipeline_parallel=2) == approx(2 * by_ranks, rel=0.06)
    assert (
        6 * by_ranks
        < capacity(**WIDE)
        == capacity(tensor_parallel=1, expert_parallel=8)
        < 8 * by_ranks
    )


def test_a_pipeline_keeps_all_reduces_off_the_network():
    slow_network = {"base": "h100-sxm", "network": {"bandwidth": "25 Gb/s"}}
    across, staged = (
        step(s, hardware=slow_network).busy_s(0, 8000)
        for s in ({"tensor_parallel": 16}, {"tensor_parallel": 8, "pipeline_parallel": 2})
    )
    assert staged < across / 2


def test_dealt_out_experts_wait_for_the_busiest_rank():
    split, dealt = (step({"tensor_parallel": 8, "expert_parallel": n}) for n in (1, 8))
    assert dealt.decode_s(4, 0) > split.decode_s(4, 0) and dealt.prefill_s(
        0, 8000
    ) > split.prefill_s(0, 8000)


def test_an_all_to_all_crosses_the_network_only_between_domains():
    def seconds(hardware, network):
        profile = {"base": hardware, "network": {"bandwidth": network}}
        return step({"expert_parallel": 32}, hardware=profile).decode_s(4096, 0)

    assert seconds("gb200", "100 Gb/s") == seconds("gb200", "400 Gb/s")
    assert seconds("b200", "100 Gb/s") > 1.5 * seconds("b200", "400 Gb/s")


def test_held_prefills_trade_ttft_for_tpot():
    steady = {
        "concurrency": None,
        "rate": 4,
        "prefixes": 10**6,
        "prefix_tokens": 7000,
        "output_tokens": 400,
    }
    eager, held = (figures(WIDE | {"hold_prefill_steps": n}, workload=steady) for n in (0, 60))
    assert (
        held["tpot_s"]["mean"] < 0.8 * eager["tpot_s"]["mean"]
        and held["ttft_s"]["mean"] > eager["ttft_s"]["mean"]
    )


def test_a_pool_of_the_same_shape_is_prefill_replicas():
    within, beside = (
        {"tensor_parallel": 8} | each
        for each in (
            {"replicas": 3, "prefill_replicas": 1},
            {"replicas": 2, "prefill": {"replicas": 1}},
        )
    )
    assert figures(within) == figures(beside)


def test_each_pool_runs_and_is_billed_at_its_own_shape(tmp_path):
    pool = {"serving.prefill": {"replicas": 1, "tensor_parallel": 2, "kv_capacity_tokens": 5000}}
    rows, run = play(tmp_path, [(0, "AA", 11)], "hbm", overrides=pool, capacity=5000)
    assert (rows.ttft_s[0], rows.tpot_s[0], run["usd_per_hour"]) == approx(
        (1.001 / 2, 0.001, 3 * 3.6), rel=1e-3
    )


def test_a_sequence_loads_over_the_links_of_its_own_group():
    def rate(serving):
        scenario = served(
            serving, model="qwen3-235b-a22b", cache={"connector": "ideal", "tiers": {"dram": {}}}
        )
        return (
            Topology(scenario).read("dram", 0).bytes_per_s
            / scenario.hardware.pcie.achieved_bytes_per_s
        )

    assert (
        rate({"tensor_parallel": 4})
        == rate({"tensor_parallel": 4, "expert_parallel": 8})
        == approx(4)
    )
    assert rate({"tensor_parallel": 2, "pipeline_parallel": 2}) == approx(4)
    assert rate(WIDE) == approx(1)
    assert rate(WIDE | {"prefill": {"tensor_parallel": 4}}) == approx(4)


@pytest.mark.parametrize(
    ("serving", "told"),
    [
        ({"expert_parallel": 2}, "expert_parallel: llama-3.1-8b has no experts"),
        ({"tensor_parallel": 4, "expert_parallel": 6}, "must divide tensor_parallel"),
        ({"pipeline_parallel": 33}, "more than the 32 layers"),
        (
            {"replicas": 2, "prefill_replicas": 1, "prefill": {"replicas": 1}},
            "remove one of the two",
        ),
        ({"prefill": {"expert_parallel": 2}}, r"serving\.prefill\.expert_parallel"),
        ({"speculative": {"tokens": 3, "acceptance": 80}}, "acceptance: must be from 0 to 1"),
    ],
)
def test_a_shape_that_cannot_be_is_refused(serving, told):
    with pytest.raises(sim.InputError, match=told):
        served(serving, model="llama-3.1-8b")


def test_a_prefill_pool_that_does_not_fit_is_named():
    with pytest.raises(
        sim.InputError, match=r"serving\.prefill\.tensor_parallel: deepseek-v3 does not fit"
    ):
        figures({"tensor_parallel": 8, "prefill": {"tensor_parallel": 2}})


def test_a_plan_tries_pipelines_and_dealt_out_experts_only_where_the_model_needs_them():
    def tried(model):
        shapes = shapes_to_try(
            served({"tensor_parallel": 16}, model=model, hardware="h100-sxm"), ()
        )
        return any(s.pipeline_parallel > 1 for s in shapes), any(
            s.expert_parallel > 1 for s in shapes
        )

    assert [tried(m) for m in ("llama-3.1-70b", "llama-3.1-405b", "deepseek-v3")] == [
        (False, False),
        (True, False),
        (True, True),
    ]


@pytest.mark.compiled_only
def test_a_plans_choice_runs_as_it_is_printed():
    light = {"concurrency": None, "rate": 2, "output_tokens": 20}
    scenario = served({"tensor_parallel": 16}, hardware="h100-sxm", workload=light)
    entry = sim.plan(scenario, seeds=1, max_replicas=2, jobs=1).policies["hbm"]
    for setup in entry["tried"]:
        assert (
            scenario.with_overrides(setup["overrides"]).serving.fleet_accelerators
            == setup["accelerators"]
        )
    assert entry["cheapest"]["accelerators"] == 16
