"""Checks that what a model says about a result comes from that result.

It proves that each cited value is real, that each quoted line is in its source, and that each number in the
summary, insights and limitations is in the result or the instruction, up to rounding and formatting.

It cannot prove that the prose is right:

- A real number can be given to the wrong row, unit or direction: "rose by 5" passes for -5.
- An invented number passes if it equals, or is the rounding of, some other number in the result. That is
  likeliest for small whole numbers and large results.
- `1.249` is read with a decimal point and as thousands. So is `1,249`, unless the prose shows its convention.
- Claims without a number ("doubled", "half", "most") and the words up to "ten" are not checked. Number words
  are read in English and Chinese; in a few other languages only "million" and the like are noticed.
- The query may not answer the question, and it can itself select a constant.
"""

from ._catalog import Catalog, catalog, render_catalog
from ._check import check_interpretation

__all__ = ["Catalog", "catalog", "check_interpretation", "render_catalog"]
