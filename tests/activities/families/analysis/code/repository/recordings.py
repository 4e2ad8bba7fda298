"""What mocha, Go and gotestsum reported for small projects in the sandbox, so that the tests need none of them.

Record one again, with an image that has its runner: `python -m <this module> IMAGE NAME...`.
"""

import asyncio
import json
import sys
import tempfile
from pathlib import Path

from ditto_activities._families.analysis.code.repository._command import prepare_test_command
from ditto_activities._families.analysis.code.repository._verdict import read_test_run
from ditto_activities._sandbox._runner import Sandbox
from tests.activities.families.analysis.code.repository.projects import write

FOLDER = Path(__file__).with_name("reports")

MOCHA = {
    "package.json": '{"scripts": {"test": "mocha --bail --reporter dot"}}',
    "test/a.js": 'describe("half", () => { const half = require("../half.js"); it("of 4", () => half(4)); });',
    "test/b.js": """
const assert = require("node:assert"), m = require("../m.js");
describe("double", () => {
  it("of 2", () => assert.strictEqual(m.double(2), 4));
  it("of 0", () => assert.strictEqual(m.double(0), 0));
  it("later");
  describe("from a file", () => {
    before(() => m.open());
    it("reads", () => {});
  });
});
""",
}
_MOCHA_FIXED = MOCHA | {
    "half.js": "module.exports = (n) => n / 2;",
    "m.js": "exports.double = (n) => 2 * n; exports.open = () => {};",
}


def _package(name, code, tests):
    return {
        f"{name}/{name}.go": f"package {name}\n{code}\n",
        f"{name}/{name}_test.go": f'package {name}\nimport "testing"\n{tests}\n',
    }


def _go(*, double, half, first, load):
    calc = """
func TestDouble(t *testing.T) {
    t.Run("of 0", func(t *testing.T) { t.Log("fine") })
    t.Run("of 2", func(t *testing.T) {
        t.Parallel()
        if got := Double(2); got != 4 { t.Errorf("got %d,\\nwant <4>", got) }
    })
}
func TestLater(t *testing.T) { t.Skip("not yet") }"""
    crash = """
func TestFirst(t *testing.T) { t.Run("empty", func(t *testing.T) { First(nil) }) }
func TestAfter(t *testing.T) {}"""
    return {
        "go.mod": "module example.com/shop\ngo 1.19\n",
        "plain/plain.go": "package plain\n",
        **_package("calc", f"func Double(n int) int {{ return {double} }}", calc),
        **_package("half", half, "func TestHalf(t *testing.T) { Half(2) }"),
        **_package("crash", f"func First(all []int) int {{ return {first} }}", crash),
        **_package("load", load, "func TestLoad(t *testing.T) { Load() }"),
    }


GO = _go(double="n", half="", first="all[0]", load='import "log"\nfunc Load() { log.Fatal("no settings") }')
_GO_FIXED = _go(double="2 * n", half="func Half(int) {}", first="len(all)", load="func Load() {}")
_GO_EXITS = _GO_FIXED | {"load/load.go": 'package load\nimport "syscall"\nfunc Load() { syscall.Exit(0) }\n'}
_GOTESTSUM = 'gotestsum --junitfile "$DITTO_JUNIT_XML" -- $(go list ./...)'

RUNS = {
    "mocha-10-broken": (MOCHA | {"m.js": "exports.double = (n) => n;"}, None),
    "mocha-10-fixed": (_MOCHA_FIXED, None),
    "mocha-10-parallel": (_MOCHA_FIXED, "mocha --parallel --jobs 2 --no-warnings"),
    "mocha-10-exits": (_MOCHA_FIXED | {"m.js": "exports.double = () => process.exit(0);"}, None),
    "mocha-10-helper": (_MOCHA_FIXED | {"test/helper.js": 'require("../absent.js");'}, None),
    "go-1.19-broken": (GO, None),
    "go-1.19-fixed": (_GO_FIXED, None),
    "go-1.19-exits": (_GO_EXITS, None),
    "go-1.26-broken": (GO, None),
    "gotestsum-1.8-broken": (GO, _GOTESTSUM),
}


def recorded(name, only=None):
    """Read a recording, or one of its reports."""
    saved = json.loads((FOLDER / f"{name}.json").read_text())
    reports = {path: text.encode() for path, text in saved["reports"].items() if only in (None, path)}
    return read_test_run(saved["exit_code"], "", "", reports)


async def record(image, name):
    files, command = RUNS[name]
    with tempfile.TemporaryDirectory() as scratch:
        folder = write(Path(scratch, "project"), files)
        prepared = prepare_test_command(command, folder)
        options = {"env": prepared.env, "collect": prepared.collect, "into": Path(scratch, "out")}
        done = await Sandbox().run(prepared.argv, files=folder, image=image, **options)
        reports = {path: file.read_text() for path, file in done.files.items()}
    print(name, done.stdout.decode(), done.stderr.decode(), sep="\n")
    saved = {"exit_code": done.exit_code, "reports": reports}
    (FOLDER / f"{name}.json").write_text(json.dumps(saved, indent=1) + "\n")


if __name__ == "__main__":
    for each in sys.argv[2:]:
        asyncio.run(record(sys.argv[1], each))
