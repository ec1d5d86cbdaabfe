"""The parts of a page that a program writes."""


def with_block(text: str, name: str, block: str) -> str:
    before, _, rest = text.partition(f"<!--{name}-->\n")
    return f"{before}<!--{name}-->\n{block}<!--end-->{rest.partition('<!--end-->')[2]}"
