"""What is drawn with rich. JSON and plain lines need none of it, so it is imported on first use."""

import errno
import os
import sys
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from rich import box
from rich.console import Console
from rich.live import Live
from rich.spinner import Spinner
from rich.table import Table
from rich.text import Text

from ._lazy import LazyModule
from ._lines import Line, parts

if TYPE_CHECKING:
    from rich import syntax
else:
    syntax = LazyModule("rich.syntax")

_UNWRAPPED = 10_000


class Screen(Console):
    """One of the two streams. It wraps only on a terminal."""

    def __init__(self, *, stderr: bool) -> None:
        width = None if (sys.stderr if stderr else sys.stdout).isatty() else _UNWRAPPED
        super().__init__(stderr=stderr, markup=False, highlight=False, emoji=False, width=width)

    def on_broken_pipe(self) -> None:
        self.quiet = True
        if not self.stderr:
            raise BrokenPipeError(errno.EPIPE, os.strerror(errno.EPIPE))

    def write(self, line: Line, *, wrap: bool = False, end: str = "\n") -> None:
        self.print(_text(line), soft_wrap=not wrap, end=end)

    def grid(self, rows: Sequence[Sequence[Line]], gap: int) -> None:
        grid = Table.grid(padding=(0, gap))
        for _ in rows[0]:
            grid.add_column(overflow="fold")
        for row in rows:
            grid.add_row(*map(_text, row))
        self._print_trimmed(grid)

    def table(self, columns: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
        table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, border_style="dim")
        for index, name in enumerate(columns):
            numeric = all(isinstance(row[index], int | float | None) for row in rows)
            table.add_column(_text(name), justify="right" if rows and numeric else "left", overflow="fold")
        for row in rows:
            table.add_row(*(_text([("NULL", "dim")] if cell is None else str(cell)) for cell in row))
        self._print_trimmed(table)

    def spin(self, labels: Callable[[], Sequence[Line]]) -> Callable[[], None]:
        """Show a spinner beside each of the current labels. Give the function that clears them."""

        def render() -> Table:
            grid = Table.grid(padding=(0, 1))
            for label in labels():
                grid.add_row(spinner, _text(label))
            return grid

        spinner = Spinner("dots", style="cyan")
        live = Live(
            get_renderable=render,
            console=self,
            transient=True,
            refresh_per_second=10,
            redirect_stdout=sys.stdout.isatty(),
        )
        live.start()
        return live.stop

    def colour(self, code: str, language: str) -> list[Line]:
        """Give each line of the code, highlighted."""
        lines = syntax.Syntax("", language, theme="ansi_dark").highlight(_text(code).plain).split()
        return [[(part.text, str(part.style or "")) for part in line.render(self)] for line in lines]

    def _print_trimmed(self, table: Table) -> None:
        """Leave out the last column's padding, which would go along when a line is copied."""
        for segments in self.render_lines(table, pad=False):
            line = Text.assemble(*[(each.text, each.style or "") for each in segments])
            line.rstrip()
            self.print(line, soft_wrap=True)


def _text(line: Line) -> Text:
    return Text.assemble(*parts(line))
