import csv
import io

from hypothesis import given
from hypothesis import strategies as st

from ditto_activities._families.analysis.data._csv_export import _FORMULA, CsvWriter, write_csv


def restore_text(cell):
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def test_formulas_become_text_and_numbers_stay_numbers(tmp_path):
    path = tmp_path / "out.csv"
    cells = ["=1+1", " @A1", "-2+3", "＝1", "+49 30", "a;b", -5, -1.5e-9, "-7.25", None, "东区"]
    write_csv(path, ["=header"], [cells, [None]])
    expected = "\ufeff'=header\r\n'=1+1,' @A1,'-2+3,'＝1,'+49 30,\"a;b\",-5,-1.5e-09,-7.25,,东区\r\n\"\"\r\n"
    assert path.read_bytes() == expected.encode()


@given(st.lists(st.text("=+-@'\" \t\r\n,;1.a东"), min_size=1))
def test_any_text_is_guarded_and_comes_back(row):
    file = io.BytesIO()
    CsvWriter(file, row).write(row)
    header, cells = csv.reader(io.StringIO(file.getvalue().decode("utf-8-sig"), newline=""))
    assert header == cells
    assert list(map(restore_text, cells)) == row
    for cell in cells:
        assert not cell.lstrip().startswith(tuple("=+-@")) or float(cell) < 0
