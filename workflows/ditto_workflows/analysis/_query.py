"""The `query` mode: one read-only SELECT on the user's tables."""

from pydantic import StrictBool, StrictFloat, StrictInt, StrictStr

from ditto_runtime import ToolContract, Value

from ._mode import Mode
from ._shapes import Job, Material, Outcome, Snapshots


class Query(Value):
    sql: str
    parameters: tuple[StrictStr | StrictInt | StrictFloat | StrictBool | None, ...] = ()


TABLES = ToolContract("data_material", Snapshots, Material)
DATA_QUERY = ToolContract("data_query", Job[Query], Outcome)

QUERY = Mode(
    name="query",
    material=TABLES,
    tool=DATA_QUERY,
    prompt="""\
You answer a question about a SQLite database by writing one SELECT for the tool data_query.
Its arguments are "sql" and "parameters", which has one value for each ? in the SQL and is otherwise [].
- Use only the tables and columns that are shown, and spell values as the samples do.
- Compute in SQL every figure that the answer needs, and give each such column a name.
- Integer division truncates, so multiply by 1.0 for ratios.""",
    correctable=("SQL_ERROR", "SQL_LIMIT"),
    violations=("SQL_DENIED",),
)
