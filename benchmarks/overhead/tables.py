"""The figures and the targets, as Markdown."""

from .arena import (
    BARE,
    BY_REFERENCE,
    EMPTY,
    INLINE,
    LOCAL,
    OURS,
    PEERS,
    PYDANTIC,
    SERVERLESS,
    STAGED,
    TEMPORAL_PEERS,
    TUNED,
    UNBUNDLED,
)

_ON_TEMPORAL = sorted(PEERS.keys() - SERVERLESS.keys() | {BY_REFERENCE})
_ORDER = (INLINE, LOCAL, UNBUNDLED, STAGED, EMPTY, *_ON_TEMPORAL, *SERVERLESS)
# By the heading of a table's first column: each further column's figure, title and digits.
_TABLES = {
    "One task at a time": {"latency": ("Latency, ms", 0), "cpu": ("Worker CPU, ms", 0)},
    "Under load": {
        "throughput": ("Tasks per second", 1),
        "load_cpu": ("Worker CPU for a task, ms", 0),
        "server_cpu": ("Temporal's CPU for a task, ms", 0),
        "memory": ("Worker memory, MB", 0),
    },
    **{
        f"KB stored by {turns} turns of 4 KB": {
            f"{place.lower()}_{turns}": (place, 0)
            for place in ("History", "Stores", "All", "SQL", "Files", "Redis")
        }
        for turns in (50, 500)
    },
    "After a kill": {"recovery": ("To the next step, s", 1), "repeats": ("Effects repeated", 0)},
}
_COMPARED = {
    "latency": "Latency",
    "throughput": "Tasks per second",
    "memory": "Memory",
    "all_50": "Stored bytes",
    "recovery": "Recovery",
}


def _ratio(title, figure, ours, theirs, side, bound):
    return f"{title}: {ours} to {theirs}", (figure, ours), (figure, theirs), side, bound


# What is judged, its figure, the figure that it is divided by, and the bound.
_TARGETS = [
    _ratio("Latency", "latency", LOCAL, PYDANTIC, "at most", 0.75),
    _ratio("Latency", "latency", LOCAL, BARE, "at most", 1.1),
    _ratio("Latency", "latency", INLINE, PYDANTIC, "at most", 0.9),
    _ratio("Latency", "latency", INLINE, BARE, "at most", 1.36),
    _ratio("Latency", "latency", STAGED, PYDANTIC, "at most", 2.2),
    _ratio("Latency", "latency", STAGED, EMPTY, "at most", 1.3),
    _ratio("Tasks per second", "throughput", LOCAL, PYDANTIC, "at least", 1.3),
    _ratio("Worker memory", "memory", UNBUNDLED, PYDANTIC, "at most", 0.7),
    *(
        _ratio("All stored bytes", "all_50", ours, f"{peer}, tuned", "at most", 0.1)
        for ours in (INLINE, STAGED)
        for peer in TEMPORAL_PEERS
    ),
    *(
        (f"{title}, 500 turns to 50: {ours}", (f"{place}_500", ours), (f"{place}_50", ours), "at most", 11)
        for ours in (INLINE, STAGED)
        for place, title in (("all", "All stored bytes"), ("history", "History"))
    ),
    (f"History at 50 turns, KB: {INLINE}", ("history_50", INLINE), None, "at most", 300),
    (f"History at 50 turns, KB: {STAGED}", ("history_50", STAGED), None, "at most", 800),
    *((f"From a kill to the next step, s: {ours}", ("recovery", ours), None, "at most", 10) for ours in OURS),
    *((f"Effects repeated after a kill: {ours}", ("repeats", ours), None, "at most", 0) for ours in OURS),
    ("Temporal modules that `dittoctl --help` imports", ("help_imports", "cli"), None, "at most", 0),
    ("`dittoctl --help` to importing Temporal, ms", ("help", "cli"), ("import", "cli"), "at most", 1),
    ("`dittoctl result` to importing Temporal, ms", ("result", "cli"), ("import", "cli"), "at most", 1.5),
]


def report(figures):
    """Give the tables for whatever was measured, and whether every target in them is met."""
    values = {(figure, name): value for figure, each in figures.items() for name, value in each.items()}
    verdicts = list(_verdicts(values))
    profile = [[name, f"{ms:.1f}"] for name, ms in figures.get("profile", {}).items()]
    tables = [
        *(_contestants(values, heading, columns) for heading, columns in _TABLES.items()),
        *(_to_tuned(values, ours) for ours in OURS),
        table([f"Worker CPU for one task of {INLINE}", "ms"], profile),
        table(["Measure", "Figure", "Target", "Verdict"], verdicts),
    ]
    return "\n\n".join(filter(None, tables)), all(verdict[-1] == "met" for verdict in verdicts)


def _contestants(values, heading, columns):
    def cell(figure, name):
        return f"{values[figure, name]:,.{columns[figure][1]}f}" if (figure, name) in values else ""

    rows = [[name, *(cell(figure, name) for figure in columns)] for name in _ORDER]
    return table([heading, *(title for title, _ in columns.values())], [row for row in rows if any(row[1:])])


def _to_tuned(values, ours):
    def cell(figure, peer):
        measured = (figure, ours) in values and (figure, peer) in values
        return f"{values[figure, ours] / values[figure, peer]:.2f}" if measured else ""

    rows = [[peer, *(cell(each, peer) for each in _COMPARED)] for peer in sorted([*TUNED, BY_REFERENCE])]
    return table([f"{ours}, as a ratio to", *_COMPARED.values()], [row for row in rows if any(row[1:])])


def _verdicts(values):
    for title, ours, theirs, side, bound in _TARGETS:
        if ours not in values or (theirs and theirs not in values):
            continue
        value, shown = values[ours], _short(values[ours])
        if theirs:
            value /= values[theirs]
            shown = f"{value:.{3 if bound < 0.5 else 2}f} ({shown} / {_short(values[theirs])})"
        met = value <= bound if side == "at most" else value >= bound
        yield [title, shown, f"{side} {bound}", "met" if met else "missed"]


def _short(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def table(header, rows):
    return rows and "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows))
