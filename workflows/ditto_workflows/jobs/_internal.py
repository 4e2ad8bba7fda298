"""All that the other packages use beyond the public names. None of it is promised to users."""

from ._contracts import AUTHORIZE, PUBLISH, REPORT, VERIFY, ClaimReceipt, Findings, JobClaim, Verified
from ._report import Observation, Turn
from ._request import offered_tools
