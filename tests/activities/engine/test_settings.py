import subprocess
import sys
from pathlib import Path

import pytest

from ditto_activities._engine._settings import Settings, environment
from ditto_runtime import DittoError
from tests.activities.engine.models.wire import isolate


@pytest.fixture(autouse=True)
def _isolated(monkeypatch, tmp_path):
    isolate(monkeypatch, tmp_path)


def test_each_source_overrides_the_next(monkeypatch, tmp_path):
    Path("ditto.yaml").write_text("model: yaml\ntask_queue: yaml\ncontext_prefix: yaml\nhome: state\n")
    Path(".env").write_text("\ufeffDITTO_CONTEXT_PREFIX=dotenv\nDITTO_TASK_QUEUE=dotenv\nUNRELATED=1\n")
    monkeypatch.setenv("DITTO_TASK_QUEUE", "env")
    monkeypatch.setenv("DITTO_MODEL", "env")
    monkeypatch.setenv("DITTO_REDIS_URL", "")
    settings = Settings.load(model="argument", task_queue=None)
    assert (settings.model, settings.task_queue, settings.context_prefix) == ("argument", "env", "dotenv")
    assert (settings.home, settings.workspace) == (tmp_path.resolve() / "state", tmp_path.resolve())
    assert settings.redis_url is None
    assert environment().items() >= {"UNRELATED": "1", "DITTO_TASK_QUEUE": "env"}.items()


@pytest.mark.parametrize(("text", "names"), [("a, b", ("a", "b")), ('["a"]', ("a",)), ("", ())])
def test_the_allowlist_from_a_variable(monkeypatch, text, names):
    assert Settings.load().allowed_tools is None
    monkeypatch.setenv("DITTO_ALLOWED_TOOLS", text)
    assert Settings.load().allowed_tools == names


@pytest.mark.parametrize(
    ("text", "hint"),
    [
        ("task_qeue: a", "`task_qeue`.*`task_queue`"),
        ("models: {a: {model: m, baseurl: x}}", "`baseurl`.*models.a.*`base_url`"),
        ("openai_api_key: hunter2", "secret in `openai_api_key`"),
        ("models: {a: {model: m, api_key: hunter2}}", "secret in `models.a.api_key`"),
        ("models: {a: {model: m, api_key_env: sk-hunter2}}", "must name an environment variable"),
        ("redis_url: redis://:hunter2@cache", "secret in `redis_url`"),
        ("database_url: postgresql://db/x?password=hunter2", "secret in `database_url`"),
        ("openai_base_url: hunter2:11434", "openai_base_url: must be an http"),
        ("context_ttl_seconds: hunter2", "context_ttl_seconds"),
        ("model: a\nhome: hunter2: x", "line 2"),
        ("- hunter2", "key: value"),
        ("model: hunter2\ntask_queue: a\nmodel: b", "sets `model` again at line 3"),
        ("sandbox:\n  cpus: 1\n  cpus: 2", "sets `cpus` again at line 3"),
        ("model: a\n---\nhome: hunter2", "second YAML document at line 2"),
        ("models: &a {b: *a}", "levels deep"),
    ],
)
def test_a_bad_file_is_refused_without_echoing_values(text, hint):
    Path("ditto.yaml").write_text(text)
    with pytest.raises(DittoError, match=hint) as caught:
        Settings.load()
    assert caught.value.code == "INVALID_SETTINGS"
    assert "hunter2" not in caught.value.message


@pytest.mark.parametrize("name", ["ditto.yml", "Ditto.yaml", "DITTO.YML"])
def test_the_file_is_read_under_its_other_names(name):
    Path(name).write_text("allowed_tools: [amount_paid]")
    assert Settings.load().allowed_tools == ("amount_paid",)
    Path(name).write_text("alowed_tools: []")
    with pytest.raises(DittoError, match=f"`alowed_tools` in {name}"):
        Settings.load()


@pytest.mark.parametrize(
    ("names", "hint"),
    [(["ditto.yaml", "ditto.yml"], "ditto.yaml and ditto.yml"), (["ditto.yaml.txt"], "Rename it")],
)
def test_a_file_that_would_be_ignored_is_refused(names, hint):
    for name in names:
        Path(name).write_text("allowed_tools: []")
    with pytest.raises(DittoError, match=f"INVALID_SETTINGS.*{hint}"):
        Settings.load()


def test_a_merged_key_may_be_set_again():
    Path("ditto.yaml").write_text("models:\n  a: &a {model: m, context_window: 9}\n  b: {<<: *a, model: n}")
    merged = Settings.load().models["b"]
    assert (merged.model, merged.context_window) == ("n", 9)


def test_a_misspelt_variable_is_warned_of_once(monkeypatch, caplog):
    for name in ("DITTO_ALOWED_TOOLS", "DITTO_DEBUG", "DITTO_REDIS_PORT", "DITTO_TEST_KEY"):
        monkeypatch.setenv(name, "a")
    assert Settings.load().allowed_tools is Settings.load().allowed_tools is None
    assert caplog.messages == [
        "DITTO_ALOWED_TOOLS is not a setting, so it is ignored. Did you mean DITTO_ALLOWED_TOOLS?"
    ]


def test_secrets_stay_out_of_repr():
    Path(".env").write_text("OPENAI_API_KEY=hunter2\nDITTO_REDIS_URL=redis://:hunter2@cache\n")
    settings = Settings.load()
    assert settings.openai_api_key.get_secret_value() == "hunter2"
    assert "hunter2" not in f"{settings!r} {settings}"


def test_settings_do_not_import_httpx():
    code = "import sys, ditto_activities._engine._settings; sys.exit('httpx' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_a_section_is_merged_key_by_key(monkeypatch):
    Path("ditto.yaml").write_text("sandbox: {cpus: 1, memory_mb: 64}\n")
    monkeypatch.setenv("DITTO_SANDBOX", '{"memory_mb": 128, "processes": 32}')
    sandbox = Settings.load(sandbox={"processes": 64}).sandbox
    assert (sandbox.cpus, sandbox.memory_mb, sandbox.processes) == (1, 128, 64)
