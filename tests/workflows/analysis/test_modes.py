from dataclasses import replace

import pytest

from ditto_workflows.analysis import MODES


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("agent", "bundled workflow"),
        ("job_recovery", "bundled workflow"),
        ("stage.save", "lower-case letters"),
    ],
)
def test_a_mode_cannot_take_the_name_of_another_workflow(name, reason):
    with pytest.raises(ValueError, match=reason):
        replace(MODES["query"], name=name)
