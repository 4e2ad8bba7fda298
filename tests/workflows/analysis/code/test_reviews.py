"""Reviews and searches, whose answers are checked against the snapshot."""

from tests.activities.families.analysis.code.repository.projects import write
from tests.workflows.analysis.code.tasks import DOUBLE, FIXED, answer, patch, run


def issue(**changes):
    found = {"path": "m.py", "line": 2, "quote": "return n", "severity": "high"}
    return found | {"reason": "It does not double.", "fix": "Return twice n."} | changes


def search(query, **more):
    return {"tool": "repository_search", "arguments": {"query": query, **more}}


async def test_failing_tests_need_an_issue_on_a_real_line(serve, model, tmp_path):
    attempts = [[], [], [issue(line=1)], [issue(path="../m.py")], [issue()]]
    model.script = [answer("/tests_failed", 1, issues) for issues in attempts]
    async with serve() as ditto:
        report = await run(ditto, "diagnosis", write(tmp_path / "p", DOUBLE), max_repairs=4)
    feedback = [str(request.messages[-1]["content"]) for request in model.requests[2:]]
    assert [request.body["temperature"] for request in model.requests[:3]] == [0, 0, 0.7]
    assert "at least one issue" in feedback[0]
    assert "That quote is on line 2" in feedback[1]
    assert "no source file" in feedback[2]
    assert [found.model_dump() for found in report.interpretation.issues] == [issue()]


async def test_sound_code_needs_no_issue_and_no_change(serve, model, tmp_path):
    project = write(tmp_path / "p", DOUBLE | {"m.py": FIXED})
    model.script = [answer("/tests_failed", 0)]
    async with serve() as ditto:
        review = await run(ditto, "code_review", project)
        ran = await run(ditto, "execution", project, plan=patch({}, {}))
        idle = await run(ditto, "code_modification", project, plan=patch({}, {}))
    assert review.interpretation.issues == ()
    assert (ran.outcome.result["tests_passed"], ran.outcome.result["files_changed"]) == (2, 0)
    assert idle.code == "EDIT_ERROR"


async def test_a_large_project_without_tests_is_reviewed_from_a_bounded_number_of_lookups(
    serve, model, tmp_path
):
    project = write(tmp_path / "p", {"m.py": DOUBLE["m.py"], "docs/long.txt": "padding\n" * 20_000})
    steps = 16
    paths = ["docs", "m.py", *["absent.py"] * (steps - 1)]
    model.script = [
        *({"tool": "repository_read", "arguments": {"path": path}} for path in paths),
        {"tool": "repository_tests", "arguments": {}},
        answer("/tests", None, [issue()]),
    ]
    async with serve() as ditto:
        report = await run(ditto, "code_review", project)
    assert "long.txt" in str(model.requests[1].messages[-1])
    assert "no lookups left" in str(model.requests[steps].messages[-1])
    assert "must be repository_tests." in str(model.requests[steps + 1].messages[-1])
    assert "2|    return n" in model.requests[-1].text
    assert report.outcome.notes == ("No tests were found, so no code was run.",)


async def test_a_search_without_a_match_goes_back_to_the_model(serve, model, tmp_path):
    project = write(tmp_path / "p", DOUBLE | {".env": "double=1\n"})
    model.script = [
        search("triple"),
        search("double(", regex=True),
        search(r"double\(\w", regex=True, glob="!test_*"),
        answer("/match_count", 1),
    ]
    async with serve() as ditto:
        report = await run(ditto, "code_search", *project.iterdir(), instruction="Where is double?")
        nothing = await run(ditto, "code_search", project, plan=search("double=1"))
    assert "No line matches 'triple'" in model.requests[1].text
    assert "ripgrep refused" in model.requests[2].text
    assert report.outcome.result["matches"] == [{"path": "m.py", "line": 1, "text": "def double(n):"}]
    assert "Left out: .env (environment file)." in report.notes
    assert nothing.code == "NO_MATCH"
