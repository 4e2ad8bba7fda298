"""A small shop, and model-written replies about it."""

import sqlite3

from ditto_activities import store_source
from ditto_workflows.analysis import Request

SQL = (
    "SELECT c.region, SUM(o.cents) AS revenue_cents FROM orders o JOIN customers c ON c.id = o.customer_id "
    "WHERE o.status = ? GROUP BY c.region ORDER BY revenue_cents DESC"
)
ROWS = [["North", 4200], ["East", 1500]]
QUESTION = "Which region has the most paid revenue?"
PLAN = {"tool": "data_query", "arguments": {"sql": SQL, "parameters": ["paid"]}}


def plan(sql, *parameters):
    return {"tool": "data_query", "arguments": {"sql": sql, "parameters": list(parameters)}}


def answer(summary="North leads with $42.00.", pointer="/rows/0/1", value=4200):
    insight = {"text": "The first row has the answer.", "evidence": [{"pointer": pointer, "value": value}]}
    return {"summary": summary, "insights": [insight], "issues": [], "limitations": []}


def replies(request):
    return PLAN if request.schema_name == "Plan" else answer()


def make_shop(folder):
    """Write shop.sqlite and orders.csv, and return their paths."""
    db = sqlite3.connect(folder / "shop.sqlite")
    db.executescript(
        "CREATE TABLE customers (id INTEGER PRIMARY KEY, region TEXT);"
        "INSERT INTO customers VALUES (1, 'North'), (2, 'East'), (3, 'North');"
    )
    db.close()
    (folder / "orders.csv").write_text(
        "id,customer_id,cents,status\n1,1,1200,paid\n2,2,1500,paid\n3,3,3000,paid\n4,2,9900,refunded\n"
    )
    return [folder / "shop.sqlite", folder / "orders.csv"]


async def request_for(ditto, paths, **fields):
    sources = [await store_source(path, ditto.artifacts) for path in paths]
    return Request(sources=sources, **{"instruction": QUESTION, **fields})
