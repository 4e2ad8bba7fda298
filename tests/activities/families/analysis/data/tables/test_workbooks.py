import io
import zipfile
from datetime import date, datetime

import openpyxl
import pytest

from ditto_activities._families.analysis.data.tables import _workbook
from ditto_runtime import DittoError


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    return book


def saved(book):
    book.save(content := io.BytesIO())
    return content.getvalue()


def test_each_sheet_with_content_is_a_table(read):
    orders = [
        [],
        [None, "Orders"],
        [None, "code", "day", "at", "weight", "price"],
        [None, "007", date(2025, 3, 4), datetime(2025, 3, 4, 10, 30), 1.234, "1,5"],
        [None, "008", date(2025, 3, 5), datetime(2025, 3, 5), 2, "2,5"],
    ]
    content = saved(workbook(Sheet1=orders, Empty=[], Staff=[["name"], ["Ann"]]))
    loaded = read(content, "orders.csv")
    assert [table.name for table in loaded.tables] == ["orders", "Staff"]
    assert loaded.sql("SELECT rowid, * FROM orders") == [
        (4, "007", "2025-03-04", "2025-03-04 10:30:00", 1.234, 1.5),
        (5, "008", "2025-03-05", "2025-03-05 00:00:00", 2, 2.5),
    ]
    assert read(content, sheet="staff").rows == [("Ann",)]
    with pytest.raises(DittoError, match=r"--sheet.*'Staff'"):
        read(content, sheet="Stuff")


def test_merged_labels_errors_and_unsaved_formulas_are_recorded(read):
    book = workbook(S=[["region", "n"], ["North", 1], [None, 2], ["South", "#DIV/0!"], ["East", "=B2+B3"]])
    book["S"].merge_cells("A2:A3")
    loaded = read(saved(book))
    assert loaded.rows == [("North", 1), ("North", 2), ("South", None), ("East", None)]
    for note in ("merged", "#DIV/0!", "no saved result"):
        assert note in loaded.notes


def test_a_far_cell_is_refused_but_far_formatting_is_not(read):
    book = workbook(S=[["a"], [1]], Other=[["b"], [2]])
    book["S"]["XFD1048576"].number_format = "0.00"
    assert read(saved(book)).rows == [(1,)]
    book["S"]["XFD1048576"] = "stray"
    with pytest.raises(DittoError, match=r"SOURCE_TOO_LARGE.*row 1,048,576"):
        read(saved(book))
    assert read(saved(book), sheet="Other").rows == [(2,)]


def test_a_workbook_that_unpacks_too_large_is_refused(read, monkeypatch):
    monkeypatch.setattr(_workbook, "MAX_UNPACKED_BYTES", 1 << 20)
    content = io.BytesIO(saved(workbook(S=[["a"], [1]])))
    with zipfile.ZipFile(content, "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/padding.xml", bytes(2 << 20))
    with pytest.raises(DittoError, match=r"SOURCE_TOO_LARGE.*unpacks"):
        read(content.getvalue())


def test_what_is_no_workbook_is_refused(read):
    with zipfile.ZipFile(ods := io.BytesIO(), "w") as archive:
        archive.writestr("content.xml", "<a/>")
    for content in (saved(workbook(S=[["a"]]))[:900], b"\xd0\xcf\x11\xe0" + bytes(900), ods.getvalue()):
        with pytest.raises(DittoError, match=r"SOURCE_UNREADABLE.*XLSX"):
            read(content, "book.xlsx")
