import json
import socket

import pytest

from ditto_activities._engine.effects._schemas import Schema
from tests.support import shared_data


def test_the_draft_07_suite():
    wrong, count = [], 0
    for file in sorted(shared_data("jsonschema", "draft7").glob("*.json")):
        for group in json.loads(file.read_text(encoding="utf-8")):
            schema = Schema(group["schema"])
            for case in group["tests"]:
                count += 1
                if (not schema.problems(case["data"])) != case["valid"]:
                    wrong.append(f"{file.name}: {group['description']}: {case['description']}")
    assert (wrong, count) == ([], 904)


def test_a_reference_is_never_fetched(tmp_path):
    (tmp_path / "any.json").write_text("{}")
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        for target in (
            f"http://127.0.0.1:{server.getsockname()[1]}/any.json",
            (tmp_path / "any.json").as_uri(),
        ):
            assert Schema({"$ref": target}).problems(1) == [
                f"the schema refers to {target}, which is not inside it"
            ]
        with pytest.raises(BlockingIOError):
            server.accept()


@pytest.mark.parametrize("schema", [{"type": "text"}, {"required": "a"}, {"pattern": "("}])
def test_a_faulty_schema_is_refused(schema):
    with pytest.raises(ValueError, match=r"^\$\."):
        Schema(schema)


def test_problems_are_few_and_short():
    problems = Schema({"items": {"type": "integer"}}).problems(["x" * 100_000] * 50)
    assert len(problems) == 5
    assert problems[0].startswith("$[0]: ") and problems[0].endswith("is not of type 'integer'")
    assert max(map(len, problems)) < 400
    assert Schema({"$ref": "#"}).problems(1) == ["the value or the schema nests too deeply"]
