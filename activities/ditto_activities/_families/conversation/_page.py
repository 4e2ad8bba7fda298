"""A view as Markdown."""

from ditto_activities._publishing._markup import inline
from ditto_workflows.conversation import View

RENDERER = "2d589180278e7871"


def render_view(view: View) -> str:
    lines = [f"- {inline(line[2:])}" if line[:2] == "- " else inline(line) for line in view.text.splitlines()]
    lines += [f"- {inline(choice.id)}: {inline(choice.label)}" for choice in view.choices]
    return "\n\n".join([f"# {inline(view.session_id)}, revision {view.revision}: {view.kind}", *lines]) + "\n"
