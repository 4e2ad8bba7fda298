"""All that the other packages use beyond the public names. None of it is promised to users."""

from typing import TYPE_CHECKING

from ditto_runtime._internal import lazy_names

if TYPE_CHECKING:
    from ._engine._extras import load_extra
    from ._engine._programs import find_program, locate_program
    from ._engine._redaction import describe
    from ._engine._services import Services
    from ._engine._settings import environment
    from ._engine.context._redis import Hashes
    from ._engine.effects._keys import idempotency_key
    from ._engine.effects._registry import Registry
    from ._engine.forks._rehearsing import Recording
    from ._engine.models._endpoint import find_endpoint
    from ._engine.models._models import Models
    from ._engine.models._probes import probe_model
    from ._engine.operations._blocked import find_block, why_it_fails
    from ._engine.operations._encryption import refuse_missing_key
    from ._engine.operations._events import read_events
    from ._engine.operations._pollers import has_poller, lacks_its_build
    from ._engine.operations._prune import prune
    from ._engine.operations._rebuild import check_receipts
    from ._engine.operations._replay import replay_histories, replay_progress, save_histories
    from ._engine.operations._resolving import resolve_effect, tasks_in_doubt, wake_held
    from ._engine.operations._telemetry import observe_process
    from ._engine.operations._temporal import connect_temporal, temporal_config
    from ._engine.operations._waits import describe_wait, find_waits
    from ._engine.plain._decorator import activity_definition
    from ._engine.plain._function import FunctionCall
    from ._engine.stores._claims import has_begun, has_tasks
    from ._engine.stores._database import STORE_TABLE
    from ._engine.stores._lineage import Root, root_of, unknown_by_task, unknown_by_tenant
    from ._engine.stores._receipt import UNDO
    from ._engine.transcript._reader import read_transcript, transcript_of
    from ._families import FAMILIES, bundled_loop
    from ._families._family import Family
    from ._families.agent._session_records import read_session_options
    from ._families.analysis.evidence._catalog import is_table
    from ._families.conversation._folder import export_conversation, read_opening
    from ._families.release._release import store_release_source
    from ._forking._fork import plan_fork
    from ._forking._recorder import record_task
    from ._forking._rehearse import rehearse_recording, rehearse_task
    from ._forking._saved import read_saved, save_task
    from ._publishing._findings import counted
    from ._publishing._transcript_page import transcript_page
    from ._publishing._verify import verify_folder
    from ._sandbox._access import new_sandbox
    from ._sandbox._runner import Sandbox
    from ._workers import Queue, new_worker, run_queues
else:
    __getattr__, __dir__ = lazy_names(__name__)
