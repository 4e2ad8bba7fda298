"""Judges a run's effects by the target's count, and its memory by the survivor's size."""

from statistics import median

MAX_GROWTH_MB = 20


def effect_problems(applied, outcomes, receipts):
    """Compare the target's count by (task, kind) with what the model was told and what the receipts say."""
    problems = [f"{task}: {kind} was applied {n} times" for (task, kind), n in applied.items() if n > 1]
    told = {(task, kind) for task, calls in outcomes.items() for kind, status in calls if status == "success"}
    done = {(each.task, each.tool) for each in receipts if each.state == "done"}
    unsettled = {(each.task, each.tool) for each in receipts if each.state in ("unknown", "claimed")}
    for task, kind in sorted(told | done):
        if kind != "read" and not applied[task, kind]:
            problems.append(f"{task}: {kind} was reported done, and the target does not have it")
    for task, kind in sorted(set(+applied) - done - unsettled):
        problems.append(f"{task}: the target has {kind}, and no receipt says that it may")
    for task, kind in sorted({(task, kind) for task, calls in outcomes.items() for kind, _ in calls} - told):
        if kind == "read" or (task, kind) not in done | unsettled:
            problems.append(f"{task}: {kind} was skipped, and no receipt is in doubt")
    return problems


def quarters(sizes):
    """Give the median of each quarter of the sizes, which are taken as each task ends."""
    return [round(median(sizes[len(sizes) * n // 4 : len(sizes) * (n + 1) // 4]), 1) for n in range(4)]


def memory_problems(sizes):
    """The first quarter is left out, since imports, pools and caches fill during it."""
    _, second, _, last = quarters(sizes)
    if last - second <= MAX_GROWTH_MB:
        return []
    return [f"the surviving worker grew from {second} to {last} MB, by more than {MAX_GROWTH_MB}"]
