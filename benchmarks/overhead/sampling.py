"""Where a worker's CPU goes, from py-spy's samples of its Python threads.

A thread that waits for a core is sampled too, so a busy machine inflates the event loop's share.
"""

import re
from collections import Counter

# A sample belongs to the innermost frame that fits any of these, and to the first that this frame fits.
COMPONENTS = {
    "SQL": r"_engine/stores/(?!_artifacts|_folder)",
    "Artifacts": r"_engine/stores/",
    "Redis": r"/redis/|_engine/context/_redis",
    "HTTP": r"/(httpx|httpcore|h11|anyio)\d?/",
    "JSON Schema": r"/(jsonschema|referencing)/|_json_schema",
    "Payload conversion": r"temporalio/(converter|contrib/pydantic)|ditto_runtime/_converter",
    "Temporal's Python SDK": r"/temporalio/",
    "Context and the provider's format": r"_engine/(context|models)/",
    "The nodes' other work": r"/ditto_activities/",
    "Workflow code": r"/ditto_workflows/|/ditto_runtime/_(loop|execution|dispatch|graph)",
}
REST = "The event loop, and waking threads"


def shares(folded):
    """Give each component's share of the samples, from lines of `outer;inner count`."""
    counts = Counter()
    for line in folded.splitlines():
        stack, _, count = line.rpartition(" ")
        frames = reversed(stack.split(";"))
        fitting = (name for frame in frames for name, path in COMPONENTS.items() if re.search(path, frame))
        counts[next(fitting, REST)] += int(count)
    return {name: count / counts.total() for name, count in counts.most_common()}
