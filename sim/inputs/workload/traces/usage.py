"""The token counts that an API reports with an answer. Each provider has its own words for them."""

from typing import NamedTuple

from sim.inputs.files.records import Record, Records, field_name, section
from sim.inputs.spec.fields import MAX_TOKENS
from sim.inputs.workload.request import Billed


class TokenUsage(NamedTuple):
    """A count is 0 where the log has none."""

    prompt_tokens: int = 0
    output_tokens: int = 0
    billed: Billed | None = None


def read_usage(records: Records, usage: Record) -> TokenUsage:
    def count(within: Record, *names: str) -> int | None:
        name = next((name for name in names if within.get(field_name(name)) is not None), None)
        found = records.count(within, name) if name else None
        if found and found > MAX_TOKENS:
            raise records.error(
                f"{name} is past the limit of {MAX_TOKENS:,} tokens; correct the record"
            )
        return found

    prompt = count(usage, "prompt_tokens") or 0
    read, written = (
        count(usage, "cache_read_input_tokens"),
        count(usage, "cache_creation_input_tokens"),
    )
    # Anthropic's `input_tokens` leaves out what was read or written, and every other count includes
    # it.
    prompt = prompt or (count(usage, "input_tokens") or 0) + (read or 0) + (written or 0)
    details = usage | section(usage, "prompttokensdetails", "inputtokensdetails")
    read = count(details, "cached_tokens", "prompt_cache_hit_tokens") if read is None else read
    written = count(details, "cache_write_tokens") if written is None else written
    if (read or 0) + (written or 0) > prompt > 0:
        raise records.error(
            f"more tokens are cached than the {prompt:,} of the prompt; correct the record"
        )
    for_an_hour = min(
        count(section(usage, "cachecreation"), "ephemeral_1h_input_tokens") or 0, written or 0
    )
    billed = (
        None
        if read is None and written is None
        else Billed(read or 0, (written or 0) - for_an_hour, for_an_hour)
    )
    return TokenUsage(prompt, count(usage, "completion_tokens", "output_tokens") or 0, billed)
