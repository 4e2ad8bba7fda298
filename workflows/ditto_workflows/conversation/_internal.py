"""All that the other packages use beyond the public names. None of it is promised to users."""

from ._graphs import EARLIER, JOURNAL, Entries, Revisions, Worked, record_key
from ._protocol import SUPERSEDED, WAITING, Record, token_of
from ._request import child_id, cut
