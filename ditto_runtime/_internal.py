"""All that the other packages use beyond the public names. None of it is promised to users."""

from . import _nodes as nodes
from ._approvals import APPROVE, DENY, RESOLVED, WITHDRAW
from ._ask_text import ARGUMENT_BYTES, clipped, clipped_text, compact_json, escaped, size, start_of
from ._children import child_task
from ._components import Components
from ._converter import PayloadConverter
from ._decisions import McpTool
from ._error_codes import lookup
from ._errors import disk_full, explain_invalid, ignoring, validating
from ._execution import SHUTDOWN_GRACE, as_fault, detail
from ._fields import MASK
from ._gates import Answer, Resolution, Verdict
from ._graph_children import WORKFLOW_TASK_TIMEOUT
from ._hooks import Hook
from ._lazy import lazy_names
from ._messages import FinishReason, Part, format_dollars
from ._nodes import HAND_ON, PAYLOAD_LIMIT, SAMPLE, Node, Step, ToolRequest, Wanted, key_digest, payload_size
from ._observation import observation, text_bytes
from ._open_asks import open_holds
from ._pacing import LOCAL_RESULT_BYTES
from ._pairs import GraphPair, Sequel
from ._rehearsal import REHEARSAL_SECONDS, Difference, RunSummary
from ._retries import RetryState, Wait
from ._revisions import REVISION, WorkerTooOld
from ._run import Run
from ._runs import inherit_id
from ._search_attributes import SEARCH_ATTRIBUTES
from ._source_urls import is_url, require_postgres, without_password
from ._task import (
    Cap,
    Claim,
    Dollars,
    Layout,
    Origin,
    Parent,
    check_tenant,
    conflict,
    fingerprint,
    task_type,
    workflow_id,
)
from ._tool import Effect, Prepared, Redone
from ._tool_output import Dispatched, ToolErrorKind, json_text
from ._tool_threads import THREADS, invoke
from ._transcript import Refused, Reply
from ._undo import UNDO_LOOP, undo_id
from ._undo_loop import UndoLoop
from ._values import Envelope, canonical_json, fnv_digest, whole_numbers
from ._watching import watch
