"""Read-only SQL on a private SQLite snapshot, and the description from which a model writes it."""

from ._describe import describe
from ._query import QueryLimits, QueryResult, run_query

__all__ = ["QueryLimits", "QueryResult", "describe", "run_query"]
