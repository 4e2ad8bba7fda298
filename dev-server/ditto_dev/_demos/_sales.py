"""The sales sample: twelve orders as they were exported, and the six valid ones in a database."""

import csv
import sqlite3
from contextlib import closing
from pathlib import Path

COLUMNS = ("order_id", "date", "region", "quantity", "unit_cents", "status")
PRICE = 450
"""The first order's unit price in cents. Paid revenue is twice this plus 1350."""


def raw_rows(price: int = PRICE) -> list[tuple[str, ...]]:
    return [
        ("A-1", "2026-01-05", " east ", "2", str(price), "PAID"),
        ("A-2", "2026/01/06", "North", "3", "200", "paid"),
        ("A-3", "2026-01-07", "north", "5", "100", " Paid"),
        ("A-4", "2026-01-08", "", "1", "250", "paid"),
        ("A-5", "2026-01-09", "West", "4", "300", "pending"),
        ("A-6", "2026-01-10", "East", "1", "400", "refunded"),
        ("A-2", "2026-01-06", "North", "3", "200", "paid"),
        ("A-7", "2026-01-11", "West", "", "150", "paid"),
        ("A-8", "2026-01-12", "East", "2", "-50", "paid"),
        ("A-9", "2026-02-30", "North", "1", "500", "paid"),
        ("A-10", "2026-01-13", "West", "2", "120", "shipped"),
        ("A-11", "2026-01-14", "East", "1001", "10", "paid"),
    ]


def clean_rows(price: int = PRICE) -> list[tuple[str, str, str, int, int, str]]:
    return [
        ("A-1", "2026-01-05", "East", 2, price, "paid"),
        ("A-2", "2026-01-06", "North", 3, 200, "paid"),
        ("A-3", "2026-01-07", "North", 5, 100, "paid"),
        ("A-4", "2026-01-08", "Unknown", 1, 250, "paid"),
        ("A-5", "2026-01-09", "West", 4, 300, "pending"),
        ("A-6", "2026-01-10", "East", 1, 400, "refunded"),
    ]


def write_csv(folder: Path, price: int = PRICE) -> Path:
    path = folder / "sales.csv"
    with path.open("w", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows([COLUMNS, *raw_rows(price)])
    return path


def write_database(folder: Path, price: int = PRICE) -> Path:
    path = folder / "business.sqlite"
    with closing(sqlite3.connect(path)) as database, database:
        database.execute(
            "CREATE TABLE sales (order_id TEXT PRIMARY KEY, date TEXT NOT NULL, region TEXT NOT NULL, "
            "quantity INTEGER NOT NULL, unit_cents INTEGER NOT NULL, status TEXT NOT NULL)"
        )
        database.executemany("INSERT INTO sales VALUES (?, ?, ?, ?, ?, ?)", clean_rows(price))
    return path
