import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from ditto_activities._families.analysis.data.tables._formats import format_of
from ditto_activities._families.analysis.data.tables._snapshot import snapshot_sqlite
from ditto_runtime import DittoError

SHOP = """
CREATE TABLE people (id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT, loud AS (upper(name)));
CREATE TABLE orders (id INT PRIMARY KEY, person REFERENCES people, total DECIMAL) WITHOUT ROWID;
CREATE INDEX by_person ON orders (person);
CREATE VIEW names AS SELECT name FROM people;
CREATE VIEW first_name AS SELECT min(names.name) FROM names;
CREATE VIRTUAL TABLE notes USING fts5(body);
INSERT INTO people (name) VALUES ('{0}');
INSERT INTO orders VALUES (1, 1, 2.5);
INSERT INTO notes VALUES ('{0} called');
"""
WRITER = """
import sqlite3, sys
db = sqlite3.connect(sys.argv[1], isolation_level=None, timeout=60)
db.execute("PRAGMA synchronous=OFF")
print(flush=True)
while True:
    db.executescript('BEGIN; UPDATE t SET n = n + 1; COMMIT; SELECT count(*) FROM t, t AS u WHERE t.n < u.n')
"""


def database(path, script):
    path.parent.mkdir(exist_ok=True)
    with closing(sqlite3.connect(path)) as db:
        db.executescript(script)
    return path


def crash_after(path, script):
    code = "import os, sqlite3, sys; db = sqlite3.connect(sys.argv[1]); db.executescript(sys.argv[2]); os._exit(0)"
    subprocess.run([sys.executable, "-c", code, path, script], check=True)


def query(path, sql):
    with closing(sqlite3.connect(f"{path.as_uri()}?immutable=1", uri=True)) as db:
        return db.execute(sql).fetchall()


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize("mode", ["delete", "wal", "persist"])
def test_an_idle_database_is_copied_as_it_is(read, tmp_path, mode):
    source = database(tmp_path / "user" / "a #1?.db", f"PRAGMA journal_mode={mode};" + SHOP.format("Ann"))
    before = contents(source.parent)
    snapshot_sqlite(source, tmp_path / "copy")
    assert contents(source.parent) == before
    assert (tmp_path / "copy").read_bytes() == source.read_bytes()
    assert format_of(tmp_path / "copy") == "sqlite"
    assert read({"a.csv": tmp_path / "copy"}).sql("PRAGMA journal_mode") == [("delete",)]


@pytest.mark.parametrize(
    ("script", "pending", "total"),
    [
        ("PRAGMA journal_mode=WAL; INSERT INTO t VALUES (2);", "-wal", 3),
        (
            "PRAGMA cache_size=1; BEGIN; UPDATE t SET n = 5; INSERT INTO t VALUES (zeroblob(1e6));",
            "-journal",
            1,
        ),
    ],
)
def test_a_snapshot_holds_exactly_what_was_committed(tmp_path, script, pending, total):
    source = database(tmp_path / "user" / "db", "CREATE TABLE t (n); INSERT INTO t VALUES (1)")
    crash_after(source, script)
    before = contents(source.parent)
    assert before[f"db{pending}"]
    source.parent.chmod(0o555)
    for name in ("one", "two"):
        snapshot_sqlite(source, tmp_path / name)
    source.parent.chmod(0o755)
    assert contents(source.parent) == before
    assert {path.name for path in tmp_path.iterdir()} == {"user", "one", "two"}
    assert (tmp_path / "one").read_bytes() == (tmp_path / "two").read_bytes()
    assert query(tmp_path / "one", "SELECT sum(n) FROM t") == [(total,)]


@pytest.mark.parametrize("mode", ["delete", "wal"])
def test_a_snapshot_is_consistent_while_another_process_writes(tmp_path, mode):
    rows = "INSERT INTO t VALUES (0, zeroblob(3000));" * 200
    source = database(
        tmp_path / "db", f"PRAGMA journal_mode={mode}; CREATE TABLE t (n, pad); BEGIN; {rows} END"
    )
    seen = set()
    with subprocess.Popen([sys.executable, "-c", WRITER, source], stdout=subprocess.PIPE) as writer:
        try:
            writer.stdout.readline()
            while len(seen) < 10:
                assert writer.poll() is None
                snapshot_sqlite(source, tmp_path / "copy")
                [(low, high, count)] = query(tmp_path / "copy", "SELECT min(n), max(n), count(*) FROM t")
                assert (low, count) == (high, 200)
                seen.add(low)
        finally:
            writer.kill()


def test_clashing_names_are_renamed_with_their_keys_and_views(read, tmp_path):
    (tmp_path / "csv").write_text("id\n9\n")
    sources = {"Orders.csv": tmp_path / "csv"}
    sources |= {f"{name}.db": database(tmp_path / name, SHOP.format(name)) for name in ("Ann", "Bob")}
    loaded = read(sources)
    assert loaded.sql("SELECT * FROM first_name, first_name_2, Orders_3") == [("Ann", "Bob", 9)]
    assert loaded.sql("SELECT loud FROM people_2") == [("BOB",)]
    assert loaded.sql("SELECT * FROM notes_2('bob')") == [("Bob called",)]
    assert loaded.sql("SELECT [table] FROM pragma_foreign_key_list('orders_2')") == [("people_2",)]
    assert loaded.sql("SELECT tbl_name FROM sqlite_master WHERE name = 'by_person_2'") == [("orders_2",)]
    assert "Renamed from orders" in loaded.notes and "Named Orders_3" in loaded.notes
    counted = {table.name: table.rows for table in loaded.tables}
    assert (counted["orders_2"], counted["names"]) == (1, None)
    assert read(sources).path.read_bytes() == loaded.path.read_bytes()


def test_a_broken_view_does_not_hide_the_tables(read, tmp_path):
    script = "CREATE TABLE t (n); CREATE VIEW v AS SELECT * FROM gone"
    assert "cannot be queried" in read({"a.db": database(tmp_path / "a", script)}).notes


def test_a_damaged_database_is_named(read, tmp_path):
    content = database(tmp_path / "a", SHOP.format("Ann")).read_bytes()
    with pytest.raises(DittoError, match=r"SOURCE_UNREADABLE: shop\.db"):
        read(content[:5000], "shop.db")
