"""Generated scenarios of every open-loop kind, and doing what the decision on each advises."""

import json
import random
from dataclasses import replace
from typing import NamedTuple

import sim
from sim.decision.fleet_tests.offered_load import offered_load
from sim.decision.fleet_tests.slo_test import Rigour, SloTest
from sim.decision.runner.runner import Runner
from sim.decision.sizing.sizing import size_fleet
from sim.decision.sizing.space import spaces_of
from sim.interfaces.commands.to_json import decision_json

KINDS = ("shared_prefix", "chat", "rag", "agent", "mix", "sessions", "replay")
OTHER_SEEDS = (101, 102)
REQUESTS = 12_000  # twice those of the decision's longest runs


def _answers(draw):
    return {"dist": "lognormal", "mean": draw.choice([60, 150]), "std": 40}


def _documents(draw, load):
    lengths = {"prefix_tokens": {"dist": "uniform", "min": 3000, "max": 9000}, "suffix_tokens": 200}
    pool = {"prefixes": draw.choice([100, 400]), "order": draw.choice(["random", "zipf"])}
    return {
        "kind": "shared_prefix",
        **pool,
        **lengths,
        "output_tokens": _answers(draw),
        "rate": round(9 * load, 2),
    }


def _chats(draw, load):
    turns = {
        "turns": {"dist": "uniform", "min": 2, "max": 8},
        "system_tokens": draw.choice([0, 1000]),
        "user_tokens": 1200,
    }
    pause = {"think_time": {"dist": "exponential", "mean": draw.choice([15, 40])}}
    return {
        "kind": "chat",
        "conversations": 100,
        **turns,
        **pause,
        "output_tokens": _answers(draw),
        "rate": round(2.5 * load, 2),
    }


def _session_log(draw, path):
    with path.open("w") as file:
        for _ in range(40):
            requests, time_s = [], 0.0
            for turn in range(1, draw.randint(3, 10)):
                pause_s = draw.expovariate(1 / 20)
                time_s += pause_s + 3
                requests.append(
                    {
                        "t": time_s,
                        "in": 1500 * turn,
                        "out": 100,
                        "hash_ids": list(range(3 * turn)),
                        "think_time": pause_s,
                    }
                )
            file.write(json.dumps({"block_size": 500, "requests": requests}) + "\n")
    return {"kind": "trace", "path": str(path)}


def _request_log(draw, path, load):
    with path.open("w") as file:
        time_s = 0.0
        for number in range(4000):
            time_s += draw.expovariate(9 * load)
            # Documents come into use and go out of it.
            first = 10 * (number // 40 + draw.randrange(60))
            row = {
                "timestamp": time_s * 1000,
                "input_length": 5200,
                "output_length": 80,
                "hash_ids": [*range(first, first + 10), -1 - number],
            }
            file.write(json.dumps(row) + "\n")
    return {"kind": "trace", "path": str(path)}


def generated(kind, number, folder):
    draw = random.Random(f"{kind} {number}")
    load = draw.uniform(0.7, 1.6)
    workloads = {
        "shared_prefix": lambda: _documents(draw, load),
        "chat": lambda: _chats(draw, load),
        "rag": lambda: {
            "kind": "rag",
            "documents": 300,
            "document_tokens": 2500,
            "documents_per_request": 2,
            "zipf_exponent": 1.2,
            "output_tokens": _answers(draw),
            "rate": round(10 * load, 2),
        },
        "agent": lambda: {
            "kind": "agent",
            "tasks": 30,
            "steps": 8,
            "system_tokens": 2000,
            "tool_tokens": 1500,
            "tool_time": {"dist": "exponential", "mean": 20},
            "output_tokens": _answers(draw),
            "rate": round(load, 2),
        },
        "mix": lambda: {
            "kind": "mix",
            "parts": [_documents(draw, load / 2), _chats(draw, load / 2)],
        },
        "sessions": lambda: (
            _session_log(draw, folder / "sessions.jsonl") | {"rate": round(2 * load, 2)}
        ),
        "replay": lambda: _request_log(draw, folder / "requests.jsonl", load),
    }
    data = {
        "model": "llama-3.1-8b",
        "hardware": "h100-sxm",
        "serving": {
            "memory_utilization": draw.choice([0.5, 0.9]),
            "routing": draw.choice([None, "llm_d", "random"]),
        },
        "cache": {"tiers": {"dram": {"usd_per_gb_month": draw.choice([0.3, 3, 30])}}},
        "workload": workloads[kind](),
        "policies": ["hbm", "load"],
        "slo": {"ttft": draw.choice([1, 2]), "tpot": "40 ms"},
    }
    return sim.load_scenario(data)


def sizing_of(scenario, rigour=Rigour.FULL, runner=None):
    """The decision alone, without the searches that `run` makes beside it."""
    test = replace(SloTest.at_confidence(scenario, offered_load(scenario)), rigour=rigour)
    return (runner or Runner(1)).drive(size_fleet(scenario, spaces_of(scenario), test))


def decide(scenario, rigour=Rigour.FULL, runner=None):
    return decision_json(sizing_of(scenario, rigour, runner))


def slowed(margin):
    """The override with which a user makes every step longer by `margin`."""
    return {"hardware.performance.step_speed": 1 / (1 + margin)}


def _longer(part, factor, share):
    """Written as a user would, and not by the search's own code."""
    if part["kind"] == "trace" and "rate" not in part:
        return part | {"copies": factor}
    key, turns = {
        "chat": ("conversations", 5),
        "agent": ("tasks", 8),
        "trace": ("sessions", 5.5),
    }.get(part["kind"], ("requests", 1))
    return part | {"rate": part["rate"] * factor, key: round(REQUESTS * share / turns)}


def holds(option, margin=0.0, *, factor=1.0, fewer=0):
    """Whether an option meets the SLO on each other seed, in a longer run.

    Steps are longer by `margin`, and there is `factor` times the traffic.
    """
    data = option["scenario"]
    workload = data["workload"]
    if workload["kind"] == "mix":
        rates = [part["rate"] * (5 if part["kind"] == "chat" else 1) for part in workload["parts"]]
        workload = workload | {
            "parts": [
                _longer(part, factor, rate / sum(rates))
                for part, rate in zip(workload["parts"], rates, strict=True)
            ]
        }
    else:
        workload = _longer(workload, factor, 1)
    for seed in OTHER_SEEDS:
        scenario = sim.load_scenario(
            data | {"workload": workload, "seed": seed},
            {"serving.replicas": option["replicas"] - fewer} | slowed(margin),
        )
        (figures,) = sim.run(scenario, capacity=False, stress=False, jobs=1).policies.values()
        if figures["overloaded"] or figures["slo_attainment"] < scenario.slo.attainment:
            return False
    return True


def whole_period(option, seed, margin=0.0):
    """The figures of an option over one period of its profile, with steps longer by `margin`."""
    scenario = sim.load_scenario(option["scenario"], {"seed": seed} | slowed(margin))
    (figures,) = sim.run(scenario, capacity=False, stress=False, jobs=1).policies.values()
    return figures


class Followed(NamedTuple):
    holds: bool
    # The least of `FACTORS` at which a replica fewer misses the SLO; 0 for one replica.
    fewer_fails_at: float | None


FACTORS = (1.0, 1.1, 1.25)  # the traffic itself; past the usual headroom; past that at a cliff


def follow(option, margin):
    failing = (factor for factor in FACTORS if not holds(option, margin, factor=factor, fewer=1))
    return Followed(holds(option, margin), next(failing, None) if option["replicas"] > 1 else 0)
