import gc
import os

import hypothesis

from ditto_runtime import _runners

pytest_plugins = ["ditto_dev.pytest_plugin"]

# Tests use only servers that they start, whatever the developer has configured.
for name in [
    name for name in os.environ if name.startswith(("DITTO_", "TEMPORAL_", "OPENAI_", "ANTHROPIC_"))
]:
    del os.environ[name]

# Each test process has a Temporal of its own on cores that are all busy, where Go's extra threads only spin.
os.environ |= {"GOMAXPROCS": "1", "GOGC": "400", "GODEBUG": "gcshrinkstackoff=1"}

# Where a test's module defines a workflow, the sandbox would import these again for each run of it.
_runners._PASSED_THROUGH += (
    "pytest",
    "hypothesis",
    "psutil",
    "tests.servers",
    "tests.proxy",
    "tests.cli.driver",
)

hypothesis.settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[hypothesis.HealthCheck.too_slow],
)
hypothesis.settings.load_profile("seeded")

# Files start in this order, then the other slow ones, then the quick ones, so that all processes end together.
# Files that mostly wait should run beside files that compute, so within a group the folders are mixed.
_LONGEST = (
    "workflows/conversation/test_scale.py",
    "package/test_wheel.py",
    "workflows/analysis/test_query.py",
    "activities/engine/effects/test_effects.py",
    "workflows/agent/test_long_runs.py",
    "activities/engine/effects/test_outages.py",
    "workflows/analysis/code/test_projects.py",
    "test_soak.py",
    "workflows/conversation/test_payments.py",
    "cli/test_chat.py",
    "workflows/analysis/test_scenarios.py",
    "workflows/analysis/code/test_scenarios.py",
    "workflows/conversation/test_scenarios.py",
    "cli/test_run.py",
)


# `pytest -m "not slow"` leaves out the tests whose paths under tests/ start with one of these.
_SLOW = (
    "activities/engine/effects/test_asks",
    "activities/engine/effects/test_crashes",
    "activities/engine/effects/test_effects",
    "activities/engine/effects/test_fleets",
    "activities/engine/effects/test_gates",
    "activities/engine/effects/test_hook",
    "activities/engine/effects/test_local_tools",
    "activities/engine/effects/test_outages",
    "activities/engine/effects/test_reruns",
    "activities/engine/effects/test_restore",
    "activities/engine/effects/test_search_attributes",
    "activities/engine/effects/test_signoffs",
    "activities/engine/effects/test_superseding",
    "activities/engine/effects/test_undo",
    "activities/engine/events/test_events",
    "activities/engine/events/test_sessions",
    "activities/engine/forks/test_forks",
    "activities/engine/forks/test_rehearsals",
    "activities/engine/models/test_local_model",
    "activities/engine/operations/test_codecs",
    "activities/engine/operations/test_encryption",
    "activities/engine/operations/test_retry",
    "activities/engine/operations/test_worker",
    "activities/engine/plain/test_identity",
    "activities/engine/plain/test_kills",
    "activities/engine/plain/test_plugin",
    "activities/engine/stores/test_artifacts",
    "activities/engine/stores/test_memory",
    "activities/engine/stores/test_outages",
    "activities/engine/transcript/test_transcript",
    "activities/families/agent/test_web",
    "activities/families/analysis/code/repository/test_proof",
    "activities/families/analysis/data/postgres/test_tasks",
    "activities/families/analysis/data/sql/test_gold",
    "activities/families/analysis/data/tables/test_dialects",
    "activities/publishing/test_browser",
    "activities/sandbox/",
    "cli/",
    "dev/",
    "docs/",
    "package/",
    "runtime/test_firings",
    "test_benchmarks",
    "test_soak",
    "upgrades/test_changed_graphs",
    "upgrades/test_versioning",
    "workflows/agent/test_bad_replies",
    "workflows/agent/test_call_log",
    "workflows/agent/test_costs",
    "workflows/agent/test_files",
    "workflows/agent/test_delegation",
    "workflows/agent/test_long_runs",
    "workflows/agent/test_mcp",
    "workflows/agent/test_progress",
    "workflows/agent/test_session",
    "workflows/agent/test_steering",
    "workflows/agent/test_turn_graph",
    "workflows/analysis/",
    "workflows/conversation/test_payments",
    "workflows/conversation/test_scale",
    "workflows/conversation/test_scenarios",
    "workflows/conversation/test_turns",
    "workflows/jobs/",
)


def pytest_collection_modifyitems(items):
    for item in items:
        if item.nodeid.removeprefix("tests/").startswith(_SLOW):
            item.add_marker("slow")
    items.sort(key=_place)


def _place(item):
    file = item.nodeid.removeprefix("tests/").partition("::")[0]
    rank = _LONGEST.index(file) if file in _LONGEST else len(_LONGEST)
    return rank, not file.startswith(_SLOW), item.path.name, file


def pytest_collection_finish():
    """Keep the collector from searching every module and test again and again. It still frees what tests make."""
    gc.collect()
    gc.freeze()
    gc.set_threshold(20_000, 10, 10)


def pytest_xdist_auto_num_workers():
    """Use more processes than cores, since tests that kill workers mostly wait. `-n 0` uses one."""
    return min((os.cpu_count() or 1) + 2, 8)
