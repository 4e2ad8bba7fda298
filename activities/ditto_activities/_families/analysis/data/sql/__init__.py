"""Read-only SQL on a private SQLite snapshot, and the description from which a model writes it."""

from ._constants import constant_names
from ._describe import describe
from ._query import Cell, QueryLimits, QueryResult, Stream, collect, run_query, stream_query

__all__ = [
    "Cell",
    "QueryLimits",
    "QueryResult",
    "Stream",
    "collect",
    "constant_names",
    "describe",
    "run_query",
    "stream_query",
]
