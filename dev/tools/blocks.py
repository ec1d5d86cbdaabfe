"""Generated blocks in Markdown pages. A block lies between `<!--NAME-->` and `<!--end-->`."""


def with_block(text: str, name: str, block: str) -> str:
    """Return `text` with the contents of the block called `name` replaced by `block`."""
    before, _, rest = text.partition(f"<!--{name}-->\n")
    if not rest:
        raise ValueError(f"the page has no block named {name}")
    _, _, after = rest.partition("<!--end-->")
    return f"{before}<!--{name}-->\n{block}<!--end-->{after}"


def markdown(header: list[str], rows: list[list[str]]) -> str:
    """Return a Markdown table."""
    separator = ["---"] * len(header)
    return "".join(f"| {' | '.join(row)} |\n" for row in (header, separator, *rows))
