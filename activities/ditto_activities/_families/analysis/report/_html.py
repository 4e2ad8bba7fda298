"""`report.html`: one file, which runs no script and asks for nothing."""

import base64
import hashlib
from functools import cache
from importlib.resources import files

from jinja2 import Environment, StrictUndefined, Template
from markupsafe import Markup

from ditto_activities._publishing._markup import printable

from ._blocks import Document


def render_html(document: Document) -> str:
    return _template().render(document=document) + "\n"


@cache
def _template() -> Template:
    folder = files(__package__)
    style = (folder / "report.css").read_text("utf-8")
    environment = Environment(
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    environment.filters |= {"base64": _base64, "kind": lambda block: type(block).__name__}
    constants = {"style": Markup(style), "style_hash": _base64(hashlib.sha256(style.encode()).digest())}
    return environment.from_string((folder / "report.html.jinja").read_text("utf-8"), constants)


def _base64(data: bytes) -> str:
    return base64.b64encode(data).decode()
