"""The parts of a page that a program writes."""


def with_block(text: str, name: str, block: str) -> str:
    before, _, rest = text.partition(f"<!--{name}-->\n")
    if not rest:
        raise ValueError(f"the page has no block named {name}")
    return f"{before}<!--{name}-->\n{block}<!--end-->{rest.partition('<!--end-->')[2]}"


def markdown(header: list[str], rows: list[list[str]]) -> str:
    return "".join(f"| {' | '.join(row)} |\n" for row in (header, ["---"] * len(header), *rows))
