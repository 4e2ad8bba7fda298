"""The `query` demo. Its model-written replies pass the same checks as any model's."""

from ditto_workflows.analysis import MODES

from .._scripted import Reply, ScriptedRequest
from . import AnalysisDemo
from ._sales import write_database
from ._sales_rules import check_query

_SQL = """\
SELECT region, SUM(quantity * unit_cents) AS revenue_cents, COUNT(*) AS orders
FROM sales WHERE status = ? GROUP BY region ORDER BY revenue_cents DESC"""
_INSIGHTS = {
    "North earned $11.00 from 2 paid orders.": {"/rows/0/0": "North", "/rows/0/1": 1100, "/rows/0/2": 2},
    "East follows with $9.00 from 1 order.": {"/rows/1/0": "East", "/rows/1/1": 900, "/rows/1/2": 1},
    "$2.50 of paid revenue has no known region.": {"/rows/2/0": "Unknown", "/rows/2/1": 250},
}


def _reply(request: ScriptedRequest) -> Reply:
    if request.schema_name == "Plan":
        return {"tool": "data_query", "arguments": {"sql": _SQL, "parameters": ["paid"]}}
    return {
        "summary": "North has the most paid revenue: $11.00.",
        "insights": [
            {
                "text": text,
                "evidence": [{"pointer": pointer, "value": value} for pointer, value in cited.items()],
            }
            for text, cited in _INSIGHTS.items()
        ],
        "limitations": ["Pending and refunded orders are left out."],
    }


DEMOS = [
    AnalysisDemo(
        name="query",
        summary="A question about a sales database, answered with checked numbers.",
        mode=MODES["query"],
        write=lambda folder: [write_database(folder)],
        script=_reply,
        request={"instruction": "Which region has the most paid revenue?", "checks": (check_query.name,)},
        components=[check_query],
    )
]
