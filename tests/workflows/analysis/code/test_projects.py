"""Whole projects, from the folder to a patch that git applies."""

import json
import os
import re
import shutil
import subprocess
import sys

import pytest

from ditto_dev import ScriptedModel
from tests.activities.families.analysis.code.repository.projects import git, write
from tests.support import ROOT, require, shared_data
from tests.workflows.analysis.code.tasks import (
    DOUBLE,
    FIXED,
    answer,
    contents,
    patch,
    run,
    sha256,
    together,
)

SHOP = {
    "pyproject.toml": '[project]\nname = "shop"\nversion = "1"\n',
    "report.md": "Draft.\n",
    "src/shop/__init__.py": "",
    "src/shop/money.py": "# coding: latin-1\r\n# Café\r\ndef cents(x):\r\n    return int(x)\r\n".encode(
        "latin-1"
    ),
    "src/shop/cart.py": "from .money import cents\ndef total(prices):\n    return cents(sum(prices))\n",
    "tests/test_money.py": "from shop.money import cents\ndef test_half(): assert cents(2.5) == 3\n",
    "tests/test_cart.py": "from shop.cart import total\n"
    "def test_empty(): assert total([]) == 0\ndef test_tax(): assert total([100]) == 120\n",
    ".gitignore": "build/\n",
    "build/old.py": "IGNORED_BY_GIT = 1\n",
    ".env": "TOKEN=not-for-the-model\n",
}
ROUNDING = {"src/shop/money.py": [{"search": "int(x)", "replace": "int(x + 0.5)"}]}
TAX = {
    "src/shop/tax.py": "RATE = 1.2\n",
    "src/shop/cart.py": "from .money import cents\nfrom .tax import RATE\n"
    "def total(prices):\n    return cents(sum(prices) * RATE)\n",
    "report.md": "Prices include tax.\n",
}
SLUGS = {
    "package.json": json.dumps(
        {
            "type": "module",
            "scripts": {"pretest": "echo prepared", "test": "npm run unit --", "unit": "node --test"},
        }
    ),
    "src/words.js": 'export const words = (text) => text.split(" ");\n',
    "src/slug.js": 'import { words } from "./words.js";\nexport const slug = (text) => words(text).join("-");\n',
    "test/slug.test.js": 'import test from "node:test"; import assert from "node:assert";\n'
    'import { slug } from "../src/slug.js";\n'
    'test("joins", () => assert.equal(slug("a b"), "a-b"));\n'
    'test("tidies", () => assert.equal(slug(" A  b"), "a-b"));\n',
}


def apply(project, out, copy):
    """Apply the patch with git, and check that this gives exactly the delivered files."""
    shutil.copytree(project, copy)
    git(copy, "init", "-q")
    git(copy, "apply", str(out / "change.patch"))
    shutil.rmtree(copy / ".git")
    assert contents(copy) == contents(project) | contents(out / "changed")


async def test_a_python_project_is_fixed_after_two_repairs(serve, model, tmp_path):
    project, out = write(tmp_path / "shop", SHOP), tmp_path / "out"
    given = contents(project)
    model.script = [
        patch(SHOP, {"src/shop/money.py": [{"search": "round(x)", "replace": "x"}]}),
        patch(SHOP, ROUNDING),
        patch(SHOP, ROUNDING | TAX),
        answer("/tests_fixed", 2),
    ]
    async with serve() as ditto:
        report = await run(ditto, "code_modification", project, id="t", out=out, layout="staged")
        histories = await ditto.task("t").histories()
    first, second, third, _ = (request.text for request in model.requests)
    assert (
        "tests.test_cart.test_tax: assert 100 == 120" in first and sha256(SHOP["src/shop/cart.py"]) in first
    )
    assert "not-for-the-model" not in first and "IGNORED_BY_GIT" not in first
    assert "'round(x)' was not found" in second
    assert "tests.test_cart.test_tax fails: assert 100 == 120" in third and "Full log" not in third
    calls = [
        event.activity_task_scheduled_event_attributes.input.payloads
        for history in histories
        for event in history.events
    ]
    assert sum(b'"code_baseline"' in payload.data for call in calls for payload in call) == 1
    assert report.outcome.result["files_changed"] == 4
    assert "Left out: .env (environment file), build/ (ignored by git)." in report.notes
    assert contents(project) == given
    assert (out / "changed/src/shop/money.py").read_bytes() == given["src/shop/money.py"].replace(
        b"int(x)", b"int(x + 0.5)"
    )
    apply(project, out, tmp_path / "copy")


async def test_a_node_project_is_fixed_without_npm_in_the_image(serve, model, tmp_path):
    project, out = write(tmp_path / "slugs", SLUGS), tmp_path / "out"
    changes = {
        "src/words.js": "export const words = (text) => text.trim().split(/ +/);\n",
        "src/slug.js": [{"search": 'join("-")', "replace": 'join("-").toLowerCase()'}],
    }
    model.script = [
        patch(SLUGS, {"src/words.js": "process.exit(0);\nexport const words = null;\n"}),
        patch(SLUGS, changes),
        answer("/fixed/0", "tidies"),
    ]
    async with serve() as ditto:
        report = await run(ditto, "code_modification", project, out=out)
    assert "ended the tests early" in model.requests[1].text
    assert report.outcome.evidence["test_command"] == "npm test"
    assert (report.outcome.result["tests_passed_before"], report.outcome.result["tests_passed"]) == (1, 2)
    assert "prepared" in (out / "tests-after.log").read_text()
    apply(project, out, tmp_path / "copy")


@pytest.mark.skipif("sys.platform != 'linux'")
@pytest.mark.parametrize("sandbox", [{"engine": "bubblewrap"}])
async def test_bubblewrap(serve, tmp_path):
    require(shutil.which("bwrap"), "bubblewrap")
    async with serve() as ditto:
        plan = patch(DOUBLE, {"m.py": FIXED})
        report = await run(ditto, "code_modification", write(tmp_path / "p", DOUBLE), plan=plan)
    assert report.outcome.evidence["isolation"]["engine"] == "bubblewrap"
    assert report.outcome.result["fixed"] == ["test_m.test_two"]


async def test_the_model_finds_its_way_in_5000_files(serve, model, tmp_path):
    files = {f"pkg{n // 100}/mod{n}.py": f"def f{n}():\n    return {n}\n" for n in range(4998)}
    files["pkg31/deep/rates.py"] = "".join(f"R{n} = {n}\n" for n in range(900)) + "VAT = 19\n"
    files["test_vat.py"] = "from pkg31.deep import rates\ndef test_vat(): assert rates.VAT == 20\n"

    def reply(request):
        seen = request.messages[-1]["content"]
        if request.schema_name != "Plan":
            return answer("/changed_files/0/path", "pkg31/deep/rates.py")
        if found := re.search(r"(\S+):(\d+)\|VAT", str(seen)):
            return {"tool": "repository_read", "arguments": {"path": found[1], "start": int(found[2])}}
        if found := re.search(r"=== (\S+) \(sha256 (\w+)\)", str(seen)):
            edit = {"path": found[1], "expected_sha256": found[2]}
            edit["replacements"] = [{"search": "VAT = 19", "replace": "VAT = 20"}]
            return {"tool": "code_patch", "arguments": {"edits": [edit]}}
        if "off limits" in str(seen):
            return {"tool": "repository_find", "arguments": {"query": "VAT ="}}
        return {"tool": "repository_read", "arguments": {"path": ".env"}}

    model.script = reply
    async with serve() as ditto:
        report = await run(ditto, "code_modification", write(tmp_path / "big", files), max_repairs=0)
    assert report.outcome.result["tests_passed"] == 1
    assert "The snapshot has 5,000 files." in report.notes
    assert len(model.requests) == 5
    assert "- repository_find: Find the lines" in model.requests[0].text
    assert max(len(request.text) for request in model.requests) < 30_000


async def test_humaneval_references_pass_and_broken_solutions_do_not(serve, tmp_path):
    tasks = list(map(json.loads, shared_data("code", "humaneval_0-19.jsonl").read_text().splitlines()))
    verdicts = {}
    # Sixty starts of pytest would be most of this test's time.
    tap = "echo 1..1; python test_solution.py >&2 && echo ok 1 - check || echo not ok 1 - check"

    async def attempt(number, task):
        name = task["entry_point"]
        files = {
            "solution.py": task["prompt"],
            "test_solution.py": f"from solution import {name}\n{task['test']}\ncheck({name})\n",
        }
        right = task["prompt"] + task["canonical_solution"]
        # Right but for its last step, which answers each call with the result of the first.
        broken = (
            f"{right}\n_real, _seen = {name}, []\ndef {name}(*a): _seen.append(_real(*a)); return _seen[0]\n"
        )
        replies[sha256(files["solution.py"])] = [
            patch(files, {"solution.py": text}) for text in (broken, right)
        ]
        project = write(tmp_path / str(number), files)
        return await run(ditto, "code_generation", project, explain=False, options={"test_command": tap})

    def reply(request):
        [key] = [key for key in list(replies) if key in request.text]
        verdicts[key] = "check fails" in request.text
        return replies[key].pop(0)

    replies = {}
    async with serve(model=ScriptedModel(reply)) as ditto:
        reports = await together({number: attempt(number, task) for number, task in enumerate(tasks)})
    assert [report.outcome.result["fixed"] for report in reports.values()] == [["check"]] * 20
    assert list(verdicts.values()) == [True] * 20 and not any(replies.values())


def test_the_custom_mode_example(stack, settings, tmp_path):
    (tmp_path / "ditto.yaml").write_text(json.dumps({"sandbox": {"image": settings.sandbox.image}}))
    done = subprocess.run(
        [sys.executable, ROOT / "examples" / "custom_mode.py"],
        cwd=tmp_path,
        env=os.environ | {"DITTO_HOME": str(stack.home)},
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert done.stdout == "fib is called 1,973 times.\n", done.stderr
