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
