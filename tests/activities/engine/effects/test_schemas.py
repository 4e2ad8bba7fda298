import json
import socket

import pytest

from ditto_activities._engine._json_schema import Schema
from ditto_activities._engine.models._structured import bare_json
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


SLOW, NEAR = r"^(a|aa)+$", "a" * 80 + "!"


@pytest.mark.parametrize(
    ("schema", "value"),
    [
        ({"pattern": r"^([A-Za-z]+ ?)+$"}, "Maximiliane Alexandra Featherstonehaugh Example Jr."),
        ({"not": {"pattern": SLOW}}, NEAR),
        ({"propertyNames": {"pattern": SLOW}}, {NEAR: 1}),
        ({"patternProperties": {SLOW: {}}}, {NEAR: 1}),
        ({"additionalProperties": False, "patternProperties": {SLOW: {}}}, {NEAR: 1}),
        ({"items": {"not": {"pattern": SLOW}}}, ["a" * 22 + "!"] * 100_000),
        (
            {"$schema": "http://json-schema.org/draft-07/schema#", "items": {"$ref": "#"}, "pattern": SLOW},
            [NEAR],
        ),
    ],
)
def test_a_near_match_is_refused_and_does_not_hang(schema, value):
    [problem] = Schema(schema).problems(value)
    assert "does not match" in problem


def test_choosing_among_a_replys_values_does_not_hang():
    schema = {"type": "object", "properties": {"name": {"pattern": SLOW}}}
    assert bare_json(f'{{"name": "aa"}} or {{"name": "{NEAR}"}}', schema) == '{"name": "aa"}'


@pytest.mark.parametrize(
    ("schema", "fitting", "other"),
    [
        ({"pattern": r"^(?=.*\d)(?!0).+(?<!-)$"}, "a1", "a1-"),
        ({"pattern": r"^(?P<q>['\"]).*\1\Z"}, "'a'", "'a\""),
        ({"pattern": r"^\w+$"}, "José", "J J"),
        ({"pattern": r"^\p{L}+$"}, "José", "J1"),
        ({"pattern": "^/users/{id}$"}, "/users/{id}", "/users/"),
        ({"multipleOf": 0.01}, 19.99, 19.999),
    ],
)
def test_what_fits(schema, fitting, other):
    assert (Schema(schema).problems(fitting), len(Schema(schema).problems(other))) == ([], 1)


def test_problems_are_few_and_short():
    problems = Schema({"items": {"type": "integer"}}).problems(["x" * 100_000] * 50)
    assert len(problems) == 5
    assert problems[0].startswith("$[0]: ") and problems[0].endswith("is not of type 'integer'")
    assert max(map(len, problems)) < 400
    assert Schema({"$ref": "#"}).problems(1) == ["the value or the schema nests too deeply"]
