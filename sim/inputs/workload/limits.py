"""The limit on a workload's size, which is checked before its requests are generated."""

from sim.errors import BadKey
from sim.inputs.spec.fields import MAX_REQUESTS


def check_request_count(requests: int, key: str) -> None:
    """Raise `BadKey` at the scenario key `key` if it asks for too many requests."""
    if requests > MAX_REQUESTS:
        raise BadKey(
            key, f"makes {requests:,} requests, past the limit of {MAX_REQUESTS:,}; lower it"
        )
