import os

import hypothesis

pytest_plugins = ["ditto_dev.pytest_plugin"]

# Tests use only servers that they start, whatever the developer has configured.
for name in [
    name for name in os.environ if name.startswith(("DITTO_", "TEMPORAL_", "OPENAI_", "ANTHROPIC_"))
]:
    del os.environ[name]

hypothesis.settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[hypothesis.HealthCheck.too_slow],
)
hypothesis.settings.load_profile("seeded")

# Files that take minutes start first, so that none is left to run alone at the end.
_LONGEST = ("test_scale.py", "test_wheel.py", "test_soak.py", "test_query.py", "test_effects.py")


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: item.path.name not in _LONGEST)


def pytest_xdist_auto_num_workers():
    """Use more processes than cores, since tests that kill workers mostly wait. `-n 0` uses one."""
    return min((os.cpu_count() or 1) + 2, 8)
