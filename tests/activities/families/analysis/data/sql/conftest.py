import sqlite3
from contextlib import closing

import pytest

SHOP = """
CREATE TABLE regions (id INTEGER PRIMARY KEY, name TEXT);
CREATE TABLE orders (
    id INTEGER PRIMARY KEY, region_id INTEGER REFERENCES regions (id), status TEXT, revenue REAL, "Unit Price" REAL
);
INSERT INTO regions VALUES (1, 'East'), (2, 'West');
INSERT INTO orders VALUES (1, 1, 'paid', 10.5, 1), (2, 1, 'paid', 20, 2), (3, 2, 'open', 5, 3), (4, 2, 'paid', -1, 4);
CREATE VIEW paid AS SELECT * FROM orders WHERE status = 'paid';
CREATE VIRTUAL TABLE notes USING fts5(body);
INSERT INTO notes VALUES ('late parcel'), ('happy customer');
CREATE VIRTUAL TABLE old_notes USING fts4(body);
INSERT INTO old_notes VALUES ('late again');
CREATE VIRTUAL TABLE boxes USING rtree(id, low, high);
INSERT INTO boxes VALUES (1, 0, 5);
"""


@pytest.fixture
def make_database(tmp_path):
    def make(script):
        path = tmp_path / "a shop?#%.sqlite"
        with closing(sqlite3.connect(path)) as db:
            db.executescript(f"PRAGMA synchronous = OFF; PRAGMA journal_mode = WAL; BEGIN; {script}; COMMIT")
        return path

    return make


@pytest.fixture
def shop(make_database):
    """A database that must come out of each test unchanged, with no journal beside it."""
    path = make_database(SHOP)
    before = path.read_bytes()
    yield path
    assert path.read_bytes() == before
    assert [other for other in path.parent.iterdir() if other.name != "out.csv"] == [path]
