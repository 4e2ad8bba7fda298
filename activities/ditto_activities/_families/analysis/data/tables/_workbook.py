"""The sheets of an XLSX or XLS workbook, as grids."""

import re
import zipfile
import zlib
from collections.abc import Iterator
from datetime import timedelta
from pathlib import Path
from typing import cast
from xml.etree import ElementTree

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from ditto_activities._engine._threads import check_cancelled
from ditto_runtime import DittoError

from ._formats import format_of
from ._grid import Grid, Row
from ._limits import shown, unreadable
from ._names import composed
from ._number_formats import is_scaled
from ._workbook_scan import SheetScan, scan_xls, scan_xlsx

_DEFAULT_NAME = re.compile(r"(Sheet|Tabelle|Feuil|Hoja|Foglio|Planilha|Blad|Лист|工作表|シート) ?\d*")
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, KeyError, RuntimeError, OSError, ElementTree.ParseError)


def read_workbook(name: str, path: Path, wanted: str | None) -> Iterator[Grid]:
    """Yield the sheets one at a time, since each is held in memory whole."""
    try:
        scans = _scan(name, path, wanted)
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
            sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
            chosen = [sheet for sheet in sheets if _is_wanted(sheet.name, wanted)]
            if wanted and not chosen:
                names = ", ".join(shown(sheet.name) for sheet in sheets)
                raise unreadable(f"{name} has no sheet {shown(wanted)}. Give --sheet one of: {names}.")
            for about in chosen:
                check_cancelled()
                hidden = "" if about.visible == SheetVisibleEnum.Visible else "hidden "
                unnamed = about is sheets[0] and _DEFAULT_NAME.fullmatch(about.name)
                sheet = book.get_sheet_by_name(about.name)
                grid = Grid(
                    label=Path(name).stem if unnamed else about.name,
                    place=f"{name}, sheet {shown(about.name)}",
                    rows=iter(()),
                    rows_at_once=max(1, min(400, 50_000 // (sheet.width + 1))),
                    notes=[f"Read from the {hidden}sheet {shown(about.name)}."],
                )
                scan = scans.get(about.name) or SheetScan(None)
                grid.notes += scan.notes()
                if sheet.start is not None:
                    grid.rows = _rows(sheet, scan, grid)
                    yield grid
    except BaseException as error:
        # Some damage makes the parser panic, which raises a class that is no Exception and cannot be imported.
        if not isinstance(error, (CalamineError, *_DAMAGE)) and type(error).__name__ != "PanicException":
            raise
        raise unreadable(
            f"{name} cannot be opened as a workbook ({error}). Save it again as XLSX, with no password."
        ) from None


def _is_wanted(sheet: str, wanted: str | None) -> bool:
    return wanted is None or composed(sheet).strip().lower() == composed(wanted).strip().lower()


def _scan(name: str, path: Path, wanted: str | None) -> dict[str, SheetScan]:
    # By the first bytes, since an XLS file can hold a ZIP archive, such as its theme.
    if format_of(path) == "xlsx":
        return scan_xlsx(name, path, lambda sheet: _is_wanted(sheet, wanted))
    try:
        return scan_xls(name, path)
    except DittoError:
        raise
    except Exception:  # xlrd is stricter than the parser, and has no one class for what it objects to.
        return {}


def _rows(sheet: "CalamineSheet", scan: SheetScan, grid: Grid) -> Iterator[Row]:
    left = sheet.start[1] if sheet.start else 0
    merged = {(top, x - left): end for (top, x), (end, _) in sheet.merged_cell_ranges or () if end > top}
    tops = {top for top, _ in merged}
    labels: dict[int, tuple[str, int]] = {}
    repeated = 0
    for y, cells in enumerate(sheet.iter_rows()):
        row = [_text(cell) for cell in cells]
        if not grid.first_release:
            for x, write in scan.formatters_in(y):
                if 0 <= x - left < len(cells) and type(number := cells[x - left]) in (int, float):
                    row[x - left] = text = write(float(cast(float, number)))
                    if text.endswith("%") and x - left not in grid.percent_columns and is_scaled(write):
                        grid.percent_columns.add(x - left)
            for x in () if scan.has_results else scan.zeros.get(y, ()):
                row[x - left] = ""
        grid.float_columns.update(
            x for x, cell in enumerate(cells) if type(cell) in (int, float) and "." in row[x]
        )
        # A label merged down over several rows belongs to each. A number would be counted twice.
        for x, (label, end) in labels.items():
            if y <= end and not row[x] and any(cells):
                row[x] = label
                repeated += 1
        if y in tops:
            for x, cell in enumerate(cells):
                if (y, x) in merged and type(cell) is not float:
                    labels[x] = row[x], merged[y, x]
        yield row
    if repeated:
        grid.notes.append(f"A label merged over several rows is repeated in each ({repeated:,} cells).")


def _text(cell: object) -> str:
    if isinstance(cell, str):
        return cell.replace("\0", "\ufffd")
    if isinstance(cell, bool):
        return "TRUE" if cell else "FALSE"
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 1e18:
        return str(int(cell))
    if isinstance(cell, timedelta):
        seconds = round(abs(cell.total_seconds()))
        return f"{'-' if cell.days < 0 else ''}{seconds // 3600}:{seconds // 60 % 60:02}:{seconds % 60:02}"
    return str(cell)
