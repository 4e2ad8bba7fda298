import importlib.util
import shutil

from tests.support import require


def require_browser():
    programs = map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])
    require(importlib.util.find_spec("playwright") and any(programs), "Playwright, and Chromium on the PATH")
