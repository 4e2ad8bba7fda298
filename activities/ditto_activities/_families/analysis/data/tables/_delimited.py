"""CSV and its relatives, as a grid."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING

from ditto_workflows.analysis import ReadOptions

from ._encoding import count_lines, encoding_notes
from ._grid import Grid, Row, RowCounter, filled
from ._limits import MAX_CELL_CHARS, MIB, shown, too_large, unreadable
from ._numbers import parse_number

if TYPE_CHECKING:
    from _csv import Reader

# In order of preference: a comma is the likeliest to be part of a value.
_DELIMITERS = {"tab": "\t", "semicolon": ";", "pipe": "|", "comma": ","}
_ONE_COLUMN = "\x1f"
_DECLARATION = re.compile(r'"?sep=(.)"?[,;\t]*(?:\r\n?|\n)', re.IGNORECASE)
_OTHER_FORMAT = re.compile(r'\s*(?:<[?!]|<html|<table|%PDF-|\{\s*"|\[\s*[{\[]|\{\\rtf)', re.IGNORECASE)


def read_delimited(name: str, path: Path, encoding: str, options: ReadOptions) -> Grid:
    lines = count_lines(name, path, encoding)
    with path.open(encoding=encoding, newline="") as file:
        sample = file.read(MIB // 4).lstrip("\ufeff")
    if _OTHER_FORMAT.match(sample):
        raise unreadable(f"{name} holds markup or a document. Export the table as CSV or XLSX.")
    # As long as a line may be. The setting belongs to the whole process, so it is never lowered.
    csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL_CHARS))
    declared = _DECLARATION.match(sample)
    delimiter = _given(options.delimiter) or (declared[1] if declared else _find_delimiter(sample))
    word = next((word for word, sign in _DELIMITERS.items() if sign == delimiter), shown(delimiter))
    layout = "one column" if delimiter == _ONE_COLUMN else f"{word}-separated"
    notes = encoding_notes(encoding, layout, options.encoding)
    spaced = f'{delimiter} "' in sample and f'{delimiter}"' not in sample
    rows_at_once = max(1, min(400, MIB // 2 * lines // (path.stat().st_size + 1)))
    records = _Records(name, path, encoding, delimiter, bool(declared), spaced, notes)
    return Grid(
        label=Path(name).stem,
        place=name,
        rows=chain.from_iterable(records.batches(min(32, rows_at_once))),
        rows_at_once=rows_at_once,
        delimiter="," if delimiter == _ONE_COLUMN else delimiter,
        notes=notes,
    )


def _given(option: str | None) -> str | None:
    if option is None:
        return None
    delimiter = {**_DELIMITERS, r"\t": "\t"}.get(option, option)
    if len(delimiter) != 1 or delimiter in '"\r\n\0':
        raise unreadable(f"--delimiter takes one character, or one of: {', '.join(_DELIMITERS)}.")
    return delimiter


def _find_delimiter(sample: str) -> str:
    scores = {delimiter: _score(sample, delimiter) for delimiter in _DELIMITERS.values()}
    best = max(scores, key=lambda delimiter: scores[delimiter])
    return best if scores[best] else _ONE_COLUMN if sample.strip(",\r\n ") else ","


def _score(sample: str, delimiter: str) -> float:
    """Count the rows that a delimiter splits evenly, with a bonus if the first looks like a header."""
    reader = csv.reader(io.StringIO(sample, newline=""), delimiter=delimiter, skipinitialspace=True)
    rows = list(islice((row for row in reader if filled(row)), 200))
    split = [row for row in rows if len(row) > 1]
    if not split:
        return 0
    if start := rows.index(split[0]):
        # Either titles come first, or this is one column whose values hold the delimiter.
        if len(split) < 2 or 2 * len(split) <= len(rows) - start:
            return 0
        if delimiter == "," and all(parse_number(",".join(row)) for row in split):
            return 0
        prose = not re.search(rf"{re.escape(delimiter)}\S", sample) and not re.search(r"\d", sample)
        if start == 1 and delimiter != "\t" and prose:
            return 0
    width, even = Counter(map(len, split)).most_common(1)[0]
    first = "".join(next(row for row in split if len(row) == width))
    broken_quotes = sum(
        any(cell.count('"') % 2 or re.search('[,;\t|]"', cell) for cell in row) for row in split
    )
    return (even + len(split)) / 2 - broken_quotes / 4 + (0 if re.search(r"\d", first) else 2)


@dataclass
class _Records:
    name: str
    path: Path
    encoding: str
    delimiter: str
    declared: bool
    spaced: bool
    notes: list[str]

    def batches(self, size: int) -> Iterator[Iterable[Row]]:
        """Leave the file to the csv module, and start over line by line only if it objects."""
        count = 0
        try:
            with self._lines() as lines:
                reader = self._reader(lines)
                while batch := list(islice(reader, size)):
                    count += len(batch)
                    yield batch
                self._note_breaks(reader.line_num - count)
        except csv.Error:
            yield islice(self._line_by_line(), count, None)

    @contextmanager
    def _lines(self) -> Iterator[Iterator[str]]:
        with self.path.open(encoding=self.encoding, newline="") as file:
            first = file.readline().lstrip("\ufeff")
            # A spreadsheet hides the `sep=` line and does not count it.
            yield file if self.declared else chain([first], file)

    def _reader(self, lines: Iterable[str]) -> "Reader":
        # Without `strict`, a quote that is never closed swallows the rows after it.
        return csv.reader(lines, delimiter=self.delimiter, strict=True, skipinitialspace=self.spaced)

    def _line_by_line(self) -> Iterator[Row]:
        line, done, count, loose = "", 0, 0, RowCounter()
        with self._lines() as lines:
            reader = self._reader((line := text) for text in lines)
            while True:
                try:
                    row = next(reader, None)
                except csv.Error as error:
                    where = f"{self.name}, line {done + 1 + self.declared}"
                    if "field limit" in str(error):
                        raise too_large(
                            f"{where}: the limit is {MAX_CELL_CHARS:,} characters a cell. Look for an unclosed quote."
                        ) from None
                    if reader.line_num > done + 1 or "end of data" in str(error):
                        raise unreadable(
                            f'{where}: a quote is not closed. Close it, and write a quote inside a cell as "".'
                        ) from None
                    loose.add(count + 1)
                    row = _split_loosely(line.rstrip("\r\n"), self.delimiter)
                if row is None:
                    break
                done, count = reader.line_num, count + 1
                yield row
        self.notes.append(f"Quotes that do not enclose a whole cell are kept as text: {loose}.")
        self._note_breaks(done - count)

    def _note_breaks(self, breaks: int) -> None:
        if breaks:
            self.notes.append(f"Line breaks inside quotes are part of their cells ({breaks:,} in all).")


def _split_loosely(line: str, delimiter: str) -> Row:
    """Split a line that has text after a closing quote, keeping every character of such a cell."""
    sign = re.escape(delimiter)
    cells = re.finditer(
        rf'(?: *"((?:[^"]|"")*+)" *|( *"[^"]*"[^{sign}]*|[^{sign}]*)){sign}', line + delimiter
    )
    return [cell[2] if cell[1] is None else cell[1].replace('""', '"') for cell in cells]
