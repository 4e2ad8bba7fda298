"""The sales example's own rules, as tools that a request names in `checks`. They use only the public API."""

import csv
import io
import math
import re
import sqlite3
import statistics
from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import closing
from datetime import date
from typing import Any, NamedTuple

from ditto_runtime import ToolContext, ToolError, tool
from ditto_workflows.analysis import Check


class Order(NamedTuple):
    order_id: str
    date: str
    region: str
    quantity: int
    unit_cents: int
    status: str


def clean(rows: Iterable[Mapping[str, str]]) -> tuple[list[Order], list[tuple[int, str]]]:
    """Return the valid orders, and the number of each other row with the first reason that applies."""
    orders: dict[str, Order] = {}
    rejected = []
    for number, row in enumerate(rows, 2):
        order_id, day, region, quantity, cents, status = (row[name].strip() for name in Order._fields)
        day, status = day.replace("/", "-"), status.lower()
        faults = {
            "missing_order_id": not order_id,
            "invalid_date": not _is_day(day),
            "invalid_number": not (_is_within(quantity, 1000) and _is_within(cents, 100_000_000)),
            "invalid_status": status not in ("paid", "pending", "refunded"),
            "duplicate_order_id": order_id in orders,
        }
        if reason := next((reason for reason, applies in faults.items() if applies), None):
            rejected.append((number, reason))
        else:
            orders[order_id] = Order(
                order_id, day, region.capitalize() or "Unknown", int(quantity), int(cents), status
            )
    return list(orders.values()), rejected


def totals(orders: list[Order]) -> dict[str, int]:
    paid = [order.quantity * order.unit_cents for order in orders if order.status == "paid"]
    average = (2 * sum(paid) + len(paid)) // (2 * len(paid)) if paid else 0  # Halves round up.
    return {"paid_orders": len(paid), "total_revenue_cents": sum(paid), "average_order_cents": average}


def by_region(orders: list[Order]) -> list[dict[str, Any]]:
    regions = {
        region: totals([o for o in orders if o.region == region]) for region in {o.region for o in orders}
    }
    return [
        {"region": region, "revenue_cents": found["total_revenue_cents"], "orders": found["paid_orders"]}
        for region, found in sorted(regions.items())
        if found["paid_orders"]
    ]


@tool("sales_check_query", effect="read", controller_only=True, fresh=True)
async def check_query(check: Check, context: ToolContext) -> None:
    orders, _, result = await _read(check, context)
    plan = await check.plan.load(context.artifacts)
    _require(plan.arguments.get("parameters"), ["paid"], 'Pass the status as the one parameter, "paid".')
    _require_regions(result, orders)


@tool("sales_check_cleaning", effect="read", controller_only=True, fresh=True)
async def check_cleaning(check: Check, context: ToolContext) -> None:
    orders, rejected, _ = await _read(check, context)
    files = {file.file: file.sha256 for file in (await check.outcome.load(context.artifacts)).files}
    kept, refused = [
        _rows(await context.artifacts.get(files[name])) for name in ("cleaned.csv", "rejected.csv")
    ]
    _require(
        [(int(row["row"]), row["reason"]) for row in refused], rejected, "Other rows or reasons are due."
    )
    wanted = [{name: str(cell) for name, cell in order._asdict().items()} for order in orders]
    _require(kept, wanted, "The kept rows do not follow the rules.")


@tool("sales_check_exploration", effect="read", controller_only=True, fresh=True)
async def check_exploration(check: Check, context: ToolContext) -> None:
    orders, _, result = await _read(check, context)
    columns = {
        c["name"]: c for table in result["tables"] if table["name"] == "sales" for c in table["columns"]
    }
    quantity, quantities = columns["quantity"], [order.quantity for order in orders]
    _require([quantity["min"], quantity["max"]], [min(quantities), max(quantities)], "The range is wrong.")
    _require(math.isclose(quantity["mean"], statistics.mean(quantities)), True, "The mean is wrong.")
    counts = {top["value"]: top["count"] for top in columns["status"]["top_values"]}
    _require(counts, Counter(order.status for order in orders), "The statuses are miscounted.")


@tool("sales_check_calculation", effect="read", controller_only=True, fresh=True)
async def check_calculation(check: Check, context: ToolContext) -> None:
    orders, _, result = await _read(check, context)
    wanted = {**totals(orders), "by_region": by_region(orders)}
    _require(_records(result), [wanted], f"Give one row with {', '.join(wanted)}, for paid orders.")


@tool("sales_check_visualization", effect="read", controller_only=True, fresh=True)
async def check_visualization(check: Check, context: ToolContext) -> None:
    orders, _, result = await _read(check, context)
    axes = [result[name] for name in ("kind", "x", "y", "group")]
    _require(
        axes, ["bar", "region", "revenue_usd", "status"], "Draw bars of revenue_usd by region and status."
    )
    wanted = {(one.region, other.status): 0 for one in orders for other in orders}
    for order in orders:
        wanted[order.region, order.status] += order.quantity * order.unit_cents
    drawn = {
        (r["region"], r["status"]): round(100 * (r["revenue_usd"] or 0)) for r in _records(result["data"])
    }
    _require(drawn, wanted, "Give the gross value of every region and status, zeros included.")


@tool("sales_check_interpretation", effect="read", controller_only=True, fresh=True)
async def check_interpretation(check: Check, context: ToolContext) -> None:
    orders, _, result = await _read(check, context)
    metrics = {metric["name"]: metric for metric in result["metrics"]}
    wanted = totals(orders)
    _require(metrics.keys() >= {*wanted, "by_region"}, True, f"Give {', '.join(wanted)} and by_region.")
    for name, value in wanted.items():
        _require(metrics[name]["rows"], [[value]], f"{name} is not that of the paid orders.")
    _require_regions(metrics["by_region"], orders)


async def _read(check: Check, context: ToolContext) -> tuple[list[Order], list[tuple[int, str]], Any]:
    """Give the orders and rejected rows by the example's own means, from the export if there is one, and the result."""
    sources = {source.name: source.sha256 for source in check.material.sources}
    result = (await check.outcome.load(context.artifacts)).result
    if "sales.csv" in sources:
        return *clean(_rows(await context.artifacts.get(sources["sales.csv"]))), result
    await context.artifacts.get_file(sources["business.sqlite"], context.temp_dir / "business.sqlite")
    with closing(sqlite3.connect(context.temp_dir / "business.sqlite")) as database:
        return list(map(Order._make, database.execute("SELECT * FROM sales"))), [], result


def _require(found: object, wanted: object, advice: str) -> None:
    # The advice leaves out the answer, which a model could otherwise copy.
    if found != wanted:
        raise ToolError(f"The result breaks the sales rules. {advice}")


def _require_regions(table: Any, orders: list[Order]) -> None:
    found = sorted(_records(table), key=lambda row: str(row.get("region")))
    _require(
        found, by_region(orders), "List each region with paid orders as region, revenue_cents and orders."
    )


def _records(table: Any) -> list[dict[str, Any]]:
    return [dict(zip(table["columns"], row, strict=True)) for row in table["rows"]]


def _rows(content: bytes) -> list[dict[str, str]]:
    return list(csv.DictReader(io.StringIO(content.decode("utf-8-sig"), newline="")))


def _is_day(text: str) -> bool:
    try:
        return date.fromisoformat(text).isoformat() == text
    except ValueError:
        return False


def _is_within(text: str, most: int) -> bool:
    return bool(re.fullmatch("[0-9]{1,20}", text)) and int(text) <= most
