"""Wrap a project's test command so that it reports each test, without the user changing it.

The command runs in `sh`, at the root of a writable copy of the project. pytest and Node's test runner (18.17
and later) are set up through the environment, so they report from inside npm and wrapper scripts too, however
often they run. Any other command may print TAP, or write JUnit XML to the path in `DITTO_JUNIT_XML`.
"""

import re
import shlex
from pathlib import Path
from typing import ClassVar

from ditto_runtime import DittoError, Value

from ._paths import list_files
from ._scripts import package_scripts, trace_command

PYTEST_XML = ".ditto-results/pytest.xml"
JUNIT_XML = ".ditto-results/junit.xml"
NODE_TAP = ".ditto-results/node.tap"

# Arguments: the command, the Node module, more Node options, a stand-in for npm, then reports that must not be stale.
# A src layout is put on the path, as an editable install would, ahead of any copy that the image holds.
# pytest overwrites its report, so it gets a pipe, which keeps every run. Descriptor 8 holds the pipe open.
_WRAPPER = r"""
DITTO_ROOT=$(pwd -P); results=$DITTO_ROOT/.ditto-results; command=$1
rm -rf "$results" && mkdir "$results" && mkfifo "$results/pipe" || exit 125
printf %s "$2" >"$results/node.cjs"
export DITTO_ROOT DITTO_JUNIT_XML="$results/junit.xml"
export PYTEST_ADDOPTS="${PYTEST_ADDOPTS-} --junitxml=\$DITTO_ROOT/.ditto-results/pipe"
PYTEST_ADDOPTS="$PYTEST_ADDOPTS --continue-on-collection-errors --maxfail=0"
export NODE_OPTIONS="${NODE_OPTIONS-} --require=\"$results/node.cjs\" --test-reporter=\"$results/node.cjs\""
NODE_OPTIONS="$NODE_OPTIONS --test-reporter-destination=stdout $3"
if ! command -v npm >/dev/null; then
    mkdir "$results/bin"; printf %s "$4" >"$results/npm.cjs"; PATH=$PATH:$results/bin
    printf '#!/bin/sh\nexec node "$DITTO_ROOT/.ditto-results/npm.cjs" "$@"\n' >"$results/bin/npm"
    chmod +x "$results/bin/npm"
fi
if [ -d src ] && [ ! -e src/__init__.py ] && { [ -e pyproject.toml ] || [ -e setup.py ]; }; then
    export PYTHONPATH="$DITTO_ROOT/src${PYTHONPATH:+:$PYTHONPATH}"
fi
shift 4; rm -f -- "$@"
exec 8<>"$results/pipe" 9<"$results/pipe"
cat <&9 8>&- >"$results/pytest.xml" &
sh -c "$command" 8>&- 9<&-
status=$?
exec 8>&-; wait; rm -f "$results/pipe"
exit $status
"""

# Both a preload and a reporter. Node takes a test file that exits with 0 for a pass, even halfway through, so
# the preload turns that into a failure, unless Node or the test file itself asked. Programs that the tests
# start are left alone.
_NODE_MODULE = r"""
const fs = require("node:fs"), root = require("node:path").dirname(__dirname), exit = process.exit;
if (process.env.NODE_TEST_CONTEXT && !process.env.DITTO_IN_TEST) {
  process.env.DITTO_IN_TEST = "1";
  process.exit = function (...code) {
    const caller = String(new Error().stack).split("\n")[2] || "", file = process.argv[1];
    const own = ["node:internal/test_runner", file, require("node:url").pathToFileURL(file || ".").href];
    if (Number(code[0] ?? process.exitCode) || own.some((name) => caller.includes(name))) {
      return exit.apply(process, code);
    }
    fs.writeSync(2, `Error: process.exit ended the tests early ${caller.trim()}\n`);
    exit.call(process, 1);
  };
}
module.exports = async function* (events) {
  for await (const text of require("node:test/reporters").tap(events)) {
    fs.appendFileSync(__dirname + "/node.tap", text.replaceAll(root + "/", ""));
  }
};
"""

# For images with Node and no npm, such as the default one: `npm test` and `npm run NAME`, with pre and post scripts.
_NPM = r"""
const words = process.argv.slice(2), cut = words.includes("--") ? words.indexOf("--") : words.length;
const own = words.slice(0, cut).filter((word) => !["-s", "--silent"].includes(word));
const runs = ["run", "run-script"].includes(own[0]), [name, ...rest] = runs ? own.slice(1) : ["test", ...own.slice(1)];
if (!(runs || ["test", "t"].includes(own[0])) || rest.some((word) => word.startsWith("-"))) {
  console.error("npm is not installed. Without it, only `npm test` and `npm run NAME` work, with no options.");
  process.exit(127);
}
const scripts = require(process.cwd() + "/package.json").scripts || {};
if (!scripts[name]) { console.error(`Missing script: "${name}"`); process.exit(1); }
for (const step of ["pre" + name, name, "post" + name].filter((step) => scripts[step])) {
  const extra = step === name ? [...rest, ...words.slice(cut + 1)] : [];
  const PATH = `${process.cwd()}/node_modules/.bin:${process.env.PATH}`;
  const { status } = require("node:child_process").spawnSync(
    "sh", ["-c", scripts[step] + (extra.length ? ' "$@"' : ""), "sh", ...extra],
    { stdio: "inherit", env: { ...process.env, PATH, npm_lifecycle_event: step } },
  );
  if (status !== 0) process.exit(status ?? 1);
}
"""
_PYTHON_TEST = re.compile(r"(^|/)(test_[^/]*|[^/]*_test)\.py$")
_NODE_TEST = re.compile(r"(^|/)(test/.*|test|test-[^/]*|[^/]*[-_.]test)\.[cm]?js$")


class TestCommand(Value):
    """Run `argv` with `env` added, then bring back those of the `collect` files that exist.

    `command` is the user's own text, or the detected default.
    """

    __test__: ClassVar[bool] = False

    command: str
    argv: list[str]
    env: dict[str, str]
    collect: list[str]


def prepare_test_command(command: str | None, folder: Path) -> TestCommand:
    """Raises NO_TESTS if there is no command and no test, or INVALID_INPUT for a malformed or ambiguous one."""
    command = _detect(folder) if command is None else command
    try:
        if "\0" in command or not shlex.split(command, comments=True):
            raise ValueError("it is empty or not text")
    except ValueError as error:
        raise DittoError(
            "INVALID_INPUT", f"The test command is not usable ({error}). Give one such as 'python -m pytest'."
        ) from error
    words = trace_command(command, folder)[0]
    # Node wants as many destinations as reporters, once there are several. Ours comes with its own.
    reporters = _values(words, "--test-reporter")
    options = [] if reporters else ["--test-reporter=spec"]
    if not _values(words, "--test-reporter-destination"):
        options.append("--test-reporter-destination=stdout")
    # A report that the command asks of pytest replaces ours.
    own = {path.removeprefix("./") for path in _values(words, "--junitxml") + _values(words, "--junit-xml")}
    reports = sorted(path for path in own if re.fullmatch(r"\w[\w. /-]*", path) and ".." not in path)
    return TestCommand(
        command=command,
        argv=["sh", "-c", _WRAPPER, "sh", command, _NODE_MODULE, " ".join(options), _NPM, *reports],
        env={"PYTHONDONTWRITEBYTECODE": "1", "npm_config_update_notifier": "false"},
        collect=[PYTEST_XML, NODE_TAP, JUNIT_XML, *reports],
    )


def _values(words: list[str], option: str) -> list[str]:
    joined = [word.partition("=")[2] for word in words if word.startswith(option + "=")]
    return joined + [words[index + 1] for index, word in enumerate(words[:-1]) if word == option]


def _detect(folder: Path) -> str:
    paths = [path for path in list_files(folder) if "node_modules" not in path.split("/")]
    found = ["python -m pytest"] if any(map(_PYTHON_TEST.search, paths)) else []
    script = package_scripts(folder).get("test")
    if script and "no test specified" not in script:
        found.append("npm test")
    elif any(map(_NODE_TEST.search, paths)):
        found.append("node --test")
    if len(found) == 1:
        return found[0]
    if found:
        raise DittoError(
            "INVALID_INPUT",
            f"The project has both Python and Node tests. Choose with --test-command: {found[0]!r}, "
            f"{found[1]!r} or {' && '.join(found)!r}.",
        )
    raise DittoError(
        "NO_TESTS",
        "No pytest or Node tests were found. Add some, or say how to run them with --test-command.",
    )
