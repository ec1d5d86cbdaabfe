"""A view on the terminal, and the progress bar."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich import box
from rich.console import Console, Group
from rich.table import Table as RichTable
from rich.text import Text

from sim.decision.runner.progress import Progress, silent
from sim.interfaces.report.text import plain
from sim.interfaces.report.view import Table, View


def _console(stderr: bool = False) -> Console:
    return Console(stderr=stderr, markup=False, highlight=False, emoji=False)


def _table(table: Table) -> RichTable:
    shown = RichTable(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for i, name in enumerate(table.header):
        shown.add_column(
            Text(plain(name)),
            justify="left" if i < table.text_columns else "right",
            overflow="fold",
        )
    for row in table.rows:
        shown.add_row(*(Text(plain(cell)) for cell in row))
    return shown


def show(view: View) -> None:
    console = _console()
    first, *rest = plain(view.headline).split("\n")
    console.print(Text(first, style="bold"))
    for line in rest:
        console.print(Text(line))
    for table in view.tables:
        console.print()
        if table.title:
            console.print(plain(table.title))
        console.print(_table(table))
    if view.points:
        console.print()
        bullets = RichTable.grid(padding=(0, 1))
        bullets.add_column()
        bullets.add_column(overflow="fold")
        for point in view.points:
            bullets.add_row("-", Text(plain(point)))
        console.print(bullets)
    if view.launch:
        console.print(f"\nTo launch '{plain(view.launch.policy)}':")
        console.print(plain(view.launch.command), soft_wrap=True)
        for line in view.launch.change_lines:
            console.print(plain(line), soft_wrap=True)
        for note in view.launch.notes:
            console.print(f"- {plain(note)}")
        for text in view.launch.file_lines:
            console.print(f"\n{plain(text)}", soft_wrap=True)


def tell(message: str) -> None:
    """On standard error, unwrapped."""
    print(plain(message), file=sys.stderr)


@contextmanager
def progress_bar(label: str, above: Callable[[], str] = str) -> Iterator[Progress]:
    """`above` gives the text that stands over the bar at each moment.

    Both are gone once the work is done.
    """
    if not sys.stderr.isatty():
        yield silent
        return
    from rich.live import Live
    from rich.progress import Progress as Bar

    bar = Bar()
    task = bar.add_task(label, total=None)
    with Live(
        console=_console(stderr=True),
        transient=True,
        get_renderable=lambda: Group(Text(plain(above())), bar),
    ):
        yield lambda done, total: bar.update(task, completed=done, total=total)
