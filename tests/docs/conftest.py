"""A reader's terminal, in a folder with the files that the manual names, and workers that share its stores."""

import functools
import shutil

import pytest

from ditto_dev._demos._conversation import SOURCE
from tests.docs import helpdesk
from tests.docs.replies import reply
from tests.docs.terminal import own_stores, terminal
from tests.namespaces import namespace as namespace
from tests.support import require
from tests.workflows.analysis.shop import make_shop


@pytest.fixture
def folder(tmp_path):
    make_shop(tmp_path)
    for name in ("shop.py", "my_tools.py", "app.py"):
        shutil.copy(helpdesk.__file__, tmp_path / name)
    (tmp_path / "source.json").write_text(SOURCE)
    (tmp_path / "sales.csv").write_text("region,cents\nNorth,1200\n")
    (tmp_path / "my-project").mkdir()
    (tmp_path / "my-project/money.py").write_text("def cents(x):\n    return int(x * 100)\n")
    (tmp_path / "my-project/test_money.py").write_text(
        "from money import cents\n\ndef test_cents():\n    assert cents(0.29) == 29\n"
    )
    return tmp_path


@pytest.fixture
def providers(model):
    """The variables that send every provider's requests to the scripted model."""
    model.script = reply
    return model.env | {"ANTHROPIC_BASE_URL": model.url}


@pytest.fixture
async def reader(settings, stack, providers, namespace, folder):
    require(shutil.which("temporal"), "the temporal CLI")
    async with terminal(folder, **providers, **own_stores(settings, stack, folder)[1]) as opened:
        yield opened


@pytest.fixture
def worker(serve, settings, stack, namespace, folder):
    """`async with worker(*components) as ditto` serves the queue that the reader's commands use."""
    own = own_stores(settings, stack, folder)[0]
    return functools.partial(serve, settings=own, tenant="default", task_queue="ditto")
