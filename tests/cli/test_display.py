import pickle

from ditto_cli._families import PRESENTERS
from ditto_cli._families.analysis._display import _main_figures
from ditto_cli._lines import unstyled
from ditto_cli._steps import steps
from ditto_runtime import Stage
from ditto_workflows.analysis import MODES


def lines(*keys, graph="ditto.stage.call_tool", running=False):
    """Each stage is its key, with `!` if it failed."""
    stages = [
        Stage(
            key=key.rstrip("!"),
            graph=graph,
            nodes=(),
            iteration=index,
            status="failed" if key.endswith("!") else "completed",
            error="BAD" if key.endswith("!") else None,
        )
        for index, key in enumerate(keys)
    ]
    return [unstyled(step.line) for step in steps(stages, PRESENTERS, running=running)]


def test_a_refused_lookup_is_no_repair_and_a_refused_explanation_is():
    planning = ("context-plan", "plan-0", "read-plan-0", "lookup-0!", "amend-plan-1", "plan-1", "read-plan-1")
    explaining = ("evidence", "context-explain", "explain-0", "verify-0!", "amend-explain-1", "explain-1")
    assert lines(*planning, "execute-1", "check-1-0", "save-outcome", *explaining, running=True) == [
        "✓ Context",
        "✓ Plan  1 lookup",
        "✓ Execute",
        "✗ Explain  BAD",
        "… Explain (repair 1)",
    ]


def test_a_users_graphs_and_a_conversations_stages_keep_their_keys():
    assert lines("plan-0", "lookup-0!", graph="shop.look") == ["✓ plan-0", "✗ lookup-0  BAD"]
    assert lines("opening", "r1/deliver") == ["✓ opening", "✓ r1/deliver"]


def test_a_test_run_is_shown_without_its_log_and_hashes():
    cases = [{"name": "a", "status": "failed", "message": "1 != 2\nmore"}, {"name": "b", "status": "passed"}]
    result = {
        "tests_run": 2,
        "tests": {"stdout": "log", "summary": {"cases": cases}},
        "files": [{"sha256": "0"}],
    }
    assert _main_figures("repository_tests", result) == {
        "Failing tests": [{"test": "a", "message": "1 != 2"}],
        "Fixed tests": [],
        "tests_run": 2,
    }
    assert _main_figures("your_tool", result) == result


def test_a_mode_that_has_been_used_can_be_sent_to_a_worker_process():
    used = MODES["query"].run
    assert pickle.loads(pickle.dumps(MODES["query"])).run is not used
