import asyncio

import pytest

from ditto_activities._families.analysis.data._calculation import require_agreement
from ditto_runtime import DittoError
from tests.workflows.analysis.data.tables import refusal
from tests.workflows.analysis.shop import make_shop

SQL = "SELECT region, AVG(cents) AS mean FROM orders JOIN customers c ON c.id = customer_id GROUP BY 1"
CODE = """\
from statistics import mean
region = {row["id"]: row["region"] for row in input["tables"]["customers"]}
cents = {}
for row in input["tables"]["orders"]:
    cents.setdefault(region[row["customer_id"]], []).append(row["cents"])
return [{"region": name, "mean": mean(values)} for name, values in cents.items()]"""


async def test_a_disagreement_goes_back_to_the_model(run, model, tmp_path):
    model.script = [
        {"tool": "data_calculate", "arguments": {"code": code, "sql": SQL, "parameters": None}}
        for code in (CODE.replace("mean(values)", "sum(values)"), CODE)
    ]
    report = await run("calculation", make_shop(tmp_path), instruction="What is the mean order by region?")
    assert (
        "For mean where region is 'East', the program gives 11400 and the SQL 5700.0"
        in model.requests[1].text
    )
    assert report.outcome.result["rows"] == [["East", 5700], ["North", 2100]]
    assert report.outcome.evidence["isolation"]["engine"] == "docker"


async def test_sql_must_read_the_data_and_only_read(run, tmp_path):
    shop = make_shop(tmp_path)
    metrics = [{"name": "a", "sql": "SELECT 42"}, {"name": "b", "sql": "SELECT cent FROM orders"}]
    cases = [
        ("SQL_ERROR: The SQL reads no table", "calculation", {"code": "return 42", "sql": "SELECT 42"}),
        (
            "reads no table",
            "calculation",
            {"code": "return 42", "sql": "WITH c AS (SELECT 42) SELECT * FROM c"},
        ),
        ("written in the SQL", "calculation", {"code": "return 42", "sql": "SELECT MAX(42) FROM orders"}),
        ("SQL_DENIED", "calculation", {"code": "return 1", "sql": "DELETE FROM orders"}),
        ("reads no table", "visualization", {"kind": "histogram", "x": "x", "sql": "SELECT 1 AS x"}),
        ("from the data.\nMetric 'b': ", "interpretation", {"metrics": metrics}),
        (
            "SQL_DENIED: Metric 'a'",
            "interpretation",
            {"metrics": [{"name": "a", "sql": "DROP TABLE orders"}]},
        ),
        ("a name of its own", "interpretation", {"metrics": metrics[:1] * 2}),
        ("1 to 20 metrics", "interpretation", {"metrics": []}),
    ]
    messages = await asyncio.gather(*(refusal(run(mode, shop, arguments)) for _, mode, arguments in cases))
    for (wanted, _, _), message in zip(cases, messages, strict=True):
        assert wanted in message


@pytest.mark.parametrize(
    ("returned", "rows"),
    [
        ({"x": 0.1 + 0.2}, [[0.3]]),
        (3, [[3.0]]),
        ({"x": 0.0}, [[1e-11]]),
        ({"x": None}, [[None]]),
        ([], []),
        ([2, None, "a", 1], [[1], ["a"], [2], [None]]),
        ({"x": [{"k": 1}, {"k": 2}]}, [[[{"k": 2}, {"k": 1}]]]),
    ],
)
def test_agreement(returned, rows):
    require_agreement(returned, {"columns": ["x"], "rows": rows})


@pytest.mark.parametrize(
    ("returned", "rows"),
    [
        ({"x": True}, [[1]]),
        ({"x": "1"}, [[1]]),
        ({"x": 0}, [[None]]),
        (None, [[None]]),
        ({"x": 10**10 + 1}, [[1e10]]),
        ({"x": 10**18 + 1}, [[10**18]]),
        ({"x": 10**400}, [[0.5]]),
        ({"x": 1.00001}, [[1.0]]),
        ({"x": 2e-10}, [[1e-10]]),
        ({"x": 1, "unchecked": 2}, [[1]]),
        ([1, 1, 2], [[1], [2], [2]]),
        ([1], [[1], [1]]),
    ],
)
def test_disagreement(returned, rows):
    with pytest.raises(DittoError, match="disagree"):
        require_agreement(returned, {"columns": ["x"], "rows": rows})
