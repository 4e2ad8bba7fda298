"""The `query` mode: one read-only SELECT on the user's tables."""

import json
from functools import partial

from ditto_runtime import ToolContract

from .._material import Material, Snapshots
from .._mode import Mode
from .._prompts import request
from .._tool_io import Job, Outcome
from ._arguments import Look, Query

TABLES = ToolContract("ditto_data_material", Snapshots, Material)
DATA_QUERY = ToolContract("data_query", Job[Query], Outcome)
# A model knows it as `look_at_data`. A small one would take a name like the modes' tools' for one of those.
DATA_LOOK = ToolContract("ditto_look_at_data", Job[Look], str)
looking = partial(
    Mode,
    material=TABLES,
    lookups=(DATA_LOOK,),
    violations=("SQL_DENIED",),
    _max_lookups=4,
    _answers_in_sql=True,
)
"""A mode that answers in SQL. Its model may look at the data first, and its question may follow an earlier one."""

# Small models follow examples better than rules. These are on an invented schema, and cover the usual forms.
_EXAMPLES = {
    "How many books has each genre?": "SELECT genre, COUNT(*) AS books FROM book GROUP BY genre",
    "Which two books are the longest?": "SELECT title FROM book ORDER BY pages DESC LIMIT 2",
    "What is the mean length of poetry books by country?": (
        "SELECT author.country, AVG(book.pages) AS mean_pages FROM book "
        "JOIN author ON book.author_id = author.id WHERE book.genre = 'Poetry' GROUP BY author.country"
    ),
    "What share of crime books have over 300 pages?": (
        "SELECT 1.0 * SUM(pages > 300) / COUNT(*) AS share FROM book WHERE genre = 'Crime'"
    ),
    "Give the title and year of poetry books since 1990.": (
        "SELECT title, year FROM book WHERE genre = 'Poetry' AND year >= 1990"
    ),
}
_PROMPT = """\
You answer a question about a SQLite database by writing one SELECT for the tool data_query.
- Use only the tables and columns that are shown, and spell values as the samples do.
- Join a table only if you need one of its columns. In a join, put the table's name before every column.
- Compute in SQL every figure that the answer needs, and give each such column a name.
- Integer division truncates, so multiply by 1.0 for ratios.
- "parameters" has one value for each ? in the SQL. Without a ?, leave it empty.

Examples, on another database with book (title, genre, pages, year, author_id) and author (id, country):
""" + "\n".join(
    f"{request(question)}\n{json.dumps({'tool': DATA_QUERY.name, 'arguments': {'sql': sql}})}"
    for question, sql in _EXAMPLES.items()
)

QUERY = looking(
    name="query",
    tool=DATA_QUERY,
    prompt=_PROMPT,
    correctable=("SQL_ERROR", "SQL_LIMIT"),
    _queries_in_place=True,
)
