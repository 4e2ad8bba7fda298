"""The demos of the data modes beside `query`. Their model-written replies pass the same checks as any model's."""

import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ditto_runtime import Tool
from ditto_workflows.analysis import MODES

from .._scripted import Reply, ScriptedRequest
from . import AnalysisDemo
from . import _sales_rules as rules
from ._sales import write_csv, write_database

_CLEAN = """\
import re
from datetime import date

def is_day(text):
    try:
        return date.fromisoformat(text).isoformat() == text
    except ValueError:
        return False

def within(text, most):
    return re.fullmatch("[0-9]+", text) and int(text) <= most

rows, issues, seen = [], [], set()
for number, row in zip(input["row_numbers"], input["rows"]):
    row = {name: cell.strip() for name, cell in row.items()}
    row["date"] = row["date"].replace("/", "-")
    row["region"] = row["region"].capitalize() or "Unknown"
    row["status"] = row["status"].lower()
    if not row["order_id"]:
        issues.append({"row": number, "reason": "missing_order_id"})
    elif not is_day(row["date"]):
        issues.append({"row": number, "reason": "invalid_date"})
    elif not (within(row["quantity"], 1000) and within(row["unit_cents"], 100_000_000)):
        issues.append({"row": number, "reason": "invalid_number"})
    elif row["status"] not in ("paid", "pending", "refunded"):
        issues.append({"row": number, "reason": "invalid_status"})
    elif row["order_id"] in seen:
        issues.append({"row": number, "reason": "duplicate_order_id"})
    else:
        seen.add(row["order_id"])
        row.update(quantity=int(row["quantity"]), unit_cents=int(row["unit_cents"]))
        rows.append({"_row": number, **row})
return {"rows": rows, "issues": issues}"""

_CALCULATE = """\
regions = {}
for row in input["rows"]:
    if row["status"] == "paid":
        regions.setdefault(row["region"], []).append(row["quantity"] * row["unit_cents"])
count = sum(map(len, regions.values()))
total = sum(map(sum, regions.values()))
return {
    "paid_orders": count,
    "total_revenue_cents": total,
    "average_order_cents": (2 * total + count) // (2 * count) if count else 0,
    "by_region": [
        {"region": region, "revenue_cents": sum(cents), "orders": len(cents)}
        for region, cents in sorted(regions.items())
    ],
}"""

_PAID = "FROM sales WHERE status = 'paid'"
_METRICS = {
    "paid_orders": f"SELECT COUNT(*) AS orders {_PAID}",
    "total_revenue_cents": f"SELECT SUM(quantity * unit_cents) AS revenue_cents {_PAID}",
    "average_order_cents": f"SELECT CAST(ROUND(AVG(quantity * unit_cents)) AS INTEGER) AS cents {_PAID}",
    "by_region": f"SELECT region, SUM(quantity * unit_cents) AS revenue_cents, COUNT(*) AS orders\n{_PAID} "
    "GROUP BY region ORDER BY revenue_cents DESC",
}

_FIGURES = f"""\
SELECT SUM(orders) AS paid_orders, SUM(cents) AS total_revenue_cents,
  (2 * SUM(cents) + SUM(orders)) / (2 * SUM(orders)) AS average_order_cents,
  json_group_array(json_object('region', region, 'revenue_cents', cents, 'orders', orders)) AS by_region
FROM (SELECT region, SUM(quantity * unit_cents) AS cents, COUNT(*) AS orders
      {_PAID} GROUP BY region ORDER BY region)"""

_BARS = """\
SELECT region, status, TOTAL(quantity * unit_cents) / 100 AS revenue_usd
FROM (SELECT DISTINCT region FROM sales) CROSS JOIN (SELECT DISTINCT status FROM sales)
LEFT JOIN sales USING (region, status)
GROUP BY region, status ORDER BY region, status"""

_FIGURES_ASKED = (
    "For paid orders, give paid_orders, total_revenue_cents, average_order_cents (whole cents, halves rounded up) "
    "and by_region, with region, revenue_cents and orders."
)
_SLOT = re.compile(r"\{(/[^}]*)\}")


def _demo(
    mode: str,
    summary: str,
    write: Callable[[Path], Path],
    check: Tool,
    instruction: str | None,
    arguments: dict[str, Any],
    findings: list[str],
) -> AnalysisDemo:
    """Each `{/pointer}` in a finding is filled from the values that the model is shown, and cited."""

    def reply(request: ScriptedRequest) -> Reply:
        if request.schema_name == "Plan":
            return {"tool": MODES[mode].tool.name, "arguments": arguments}
        listed = re.findall(r"(?m)^(/\S*) = (.*)$", request.text)
        values = {pointer: json.JSONDecoder().raw_decode(text)[0] for pointer, text in listed}
        insights = [
            {
                "text": _SLOT.sub(lambda slot: str(values[slot[1]]), finding),
                "evidence": [{"pointer": at, "value": values[at]} for at in _SLOT.findall(finding)],
            }
            for finding in findings
        ]
        return {"summary": insights[0]["text"], "insights": insights}

    request = {"instruction": instruction, "checks": (check.name,)}
    return AnalysisDemo(mode, summary, MODES[mode], lambda folder: [write(folder)], reply, request, [check])


DEMOS = [
    _demo(
        "cleaning",
        "An untidy export cleaned in the sandbox, with every row accounted for.",
        write_csv,
        rules.check_cleaning,
        "Trim every field, turn / into - in dates, lower-case status, and capitalise region (blank is Unknown). "
        "Reject a row for the first reason that applies: missing_order_id; invalid_date (not a real YYYY-MM-DD day); "
        "invalid_number (not digits, quantity over 1000, or unit_cents over 100000000); invalid_status (not paid, "
        "pending or refunded); duplicate_order_id (an earlier valid row has it).",
        {"code": _CLEAN, "table": None},
        [
            "Of {/input_rows} rows, {/kept_rows} are kept and {/rejected_rows} rejected.",
            "The commonest reason is {/reasons/rows/0/0}, with {/reasons/rows/0/1} rows.",
            "{/changed_cells} cells changed, {/changes/rows/0/1} of them in {/changes/rows/0/0}.",
        ],
    ),
    _demo(
        "exploration",
        "Statistics and correlations of every column.",
        write_database,
        rules.check_exploration,
        None,
        {},
        [
            "The table has {/overview/tables/rows/0/1} orders and {/overview/tables/rows/0/3} missing cells.",
            "Quantities run from {/overview/columns/rows/3/3} to {/overview/columns/rows/3/4}.",
            "Quantity and unit price have a correlation of {/overview/correlations/rows/0/2}.",
        ],
    ),
    _demo(
        "calculation",
        "Revenue computed by a program in the sandbox and by SQL, which must agree.",
        write_database,
        rules.check_calculation,
        _FIGURES_ASKED,
        {"code": _CALCULATE, "sql": _FIGURES},
        [
            "{/rows/0/0} paid orders brought {/rows/0/1} cents.",
            "The average order is {/rows/0/2} cents.",
            "{/rows/0/3/0/region} brought {/rows/0/3/0/revenue_cents} cents.",
        ],
    ),
    _demo(
        "visualization",
        "A grouped bar chart whose bars are checked against its query.",
        write_database,
        rules.check_visualization,
        "Draw the gross value in dollars, as revenue_usd, for every region and status, zeros included.",
        {"kind": "bar", "sql": _BARS, "x": "region", "y": "revenue_usd", "group": "status"}
        | {"title": "Gross order value by region and status", "x_label": "Region", "y_label": "USD"},
        ["The tallest bar is {/highest/status} orders in {/highest/region}, at {/highest/revenue_usd} USD."],
    ),
    _demo(
        "interpretation",
        "Several metrics, explained with a citation for every claim.",
        write_database,
        rules.check_interpretation,
        f"How are sales going? {_FIGURES_ASKED}",
        {"metrics": [{"name": name, "sql": sql} for name, sql in _METRICS.items()]},
        [
            "{/metrics/0/rows/0/0} paid orders brought {/metrics/1/rows/0/0} cents.",
            "The average order is {/metrics/2/rows/0/0} cents.",
            "{/metrics/3/rows/0/0} leads with {/metrics/3/rows/0/1} cents.",
        ],
    ),
]
