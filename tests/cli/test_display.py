import pickle

from ditto_cli._display import _gist
from ditto_cli._lines import unstyled
from ditto_cli._steps import steps
from ditto_runtime import Stage
from ditto_workflows.analysis import MODES


def lines(*graphs, running=False):
    """Each Graph is `NAME` of the analysis family, or `NAME!` if it failed."""
    stages = [
        Stage(
            key=f"k{index}",
            graph=name.rstrip("!") if "." in name else f"ditto.analysis.{name.rstrip('!')}",
            nodes=(),
            iteration=index,
            status="failed" if name.endswith("!") else "completed",
            error="BAD" if name.endswith("!") else None,
        )
        for index, name in enumerate(graphs)
    ]
    return [unstyled(step.line) for step in steps(stages, running=running)]


def test_a_refused_lookup_is_no_repair_and_a_refused_explanation_is():
    planning = ("context", "plan", "read_plan", "look!", "amend", "plan", "read_plan")
    explaining = ("evidence", "context", "explain", "verify!", "amend", "explain")
    assert lines(*planning, "execute", "check", "save", *explaining, running=True) == [
        "✓ Context",
        "✓ Plan  1 lookup",
        "✓ Execute",
        "✗ Explain  BAD",
        "… Explain (repair 1)",
    ]


def test_a_users_graphs_keep_their_keys():
    assert lines("shop.context", "shop.look!", "shop.look") == ["✓ k0", "✗ k1  BAD", "✓ k2"]


def test_a_test_run_is_shown_without_its_log_and_hashes():
    cases = [{"name": "a", "status": "failed", "message": "1 != 2\nmore"}, {"name": "b", "status": "passed"}]
    result = {
        "tests_run": 2,
        "tests": {"stdout": "log", "summary": {"cases": cases}},
        "files": [{"sha256": "0"}],
    }
    assert _gist("repository_tests", result) == {
        "Failing tests": [{"test": "a", "message": "1 != 2"}],
        "Fixed tests": [],
        "tests_run": 2,
    }
    assert _gist("your_tool", result) == result


def test_a_mode_that_has_been_used_can_be_sent_to_a_worker_process():
    used = MODES["query"].run
    assert pickle.loads(pickle.dumps(MODES["query"])).run is not used
