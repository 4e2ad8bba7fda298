"""All that the other packages use beyond the public names. None of it is promised to users."""

from . import _application as application
from ._contracts import PIN_SOURCE, READ_BUDGET, READ_DEADLINE, WRITE_DRAFT, BudgetWords, DeadlineWords, Draft
from ._request import MAX_BUDGET_CENTS
