"""A demo of each code mode, on the invoice example."""

from functools import partial

from ditto_workflows.analysis import MODES

from . import AnalysisDemo, _invoice

_SUMMARIES = {
    "code_search": "Find a function in a project, with its file and line.",
    "code_generation": "Write a module from its README, under protected tests.",
    "code_modification": "Fix a bug, with the tests' results before and after.",
    "execution": "Get a project's tests to pass in the sandbox.",
    "diagnosis": "Trace failing tests to the line that causes them.",
    "code_review": "Review code, quoting the exact line of each issue.",
}

DEMOS = [
    AnalysisDemo(
        name=mode,
        summary=summary,
        mode=MODES[mode],
        write=partial(_invoice.write_example, mode),
        script=partial(_invoice.reply, mode),
        request={"instruction": _invoice.INSTRUCTIONS[mode]},
    )
    for mode, summary in _SUMMARIES.items()
]
