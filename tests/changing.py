"""Settings and helpers for the tests of load profiles, autoscaling and restarts."""

from tests.toy import DOCUMENTS, at_load, documents

# A load profile of four steps of 200 s. The factors are relative, so at a mean rate of one request
# a second, the steps have 0.5, 0.5, 1 and 2 requests a second.
RAMP = {"step": 200, "factors": [1, 1, 2, 4]}

AUTOSCALING = {
    "max_replicas": 6,
    "target": {"running": 1.5, "queued": 2},
    "start_time": 20,
    "scale_down_after": 60,
}

CHATS = {
    "kind": "chat",
    "conversations": 60,
    "turns": 3,
    "user_tokens": 300,
    "output_tokens": 20,
    "think_time": 5,
    "rate": 0.5,
}

# Seven hours of traffic, whose busiest hour has 2.5 times the mean rate.
DAY = {
    "workload.rate": 1.5,
    "workload.profile": {"step": "1 h", "factors": [1, 1, 1, 2, 5, 3, 1]},
    "policies": ["hbm"],
    "slo.ttft": 6,
}


def simulate(changes, workload=DOCUMENTS, policy="load"):
    """Run one policy on the toy machine. Return its table of measured requests and its metrics."""
    result = at_load(documents({"policies": [policy]} | changes, workload), stress=False, jobs=1)
    measured_requests = result.requests[result.requests.measured]
    return measured_requests, result.policies[policy]
