"""Which of the modules that a run of the tests could not import are not for a change to write."""

import json
import re
import tomllib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from ._snapshot import IGNORED
from ._text import content_of

METADATA = ".dist-info"
_EXTENSION = re.compile(r"(\.[\w-]+\.(so|pyd)|\.(py|so|pyd|[cm]?[jt]s|json|node))$")
_SETUPTOOLS = re.compile(
    r"(?:install_requires|tests_require|extras_require|\bdeps|\btests?|\btesting) *= *(\[.*?\]|\{.*?\}|.*?(?=\n\S|\Z))",
    re.DOTALL,
)
# Nobody asks for one of these to be written, so they are dependencies even in a project that declares none.
_WELL_KNOWN = """
    aiohttp attr boto3 bs4 chai click cryptography cv2 dateutil django express fastapi flask freezegun httpx
    hypothesis jinja2 jsonschema lodash lxml matplotlib mock networkx numpy openpyxl pandas pil psutil psycopg2
    pydantic pytz react redis requests scipy sinon six sklearn sqlalchemy sympy tensorflow torch tqdm
    typing_extensions urllib3 yaml
"""
_IMPORTED_AS = {
    "attrs": "attr",
    "beautifulsoup4": "bs4",
    "opencv_python": "cv2",
    "pillow": "pil",
    "pyjwt": "jwt",
    "pyyaml": "yaml",
    "scikit_learn": "sklearn",
}


def missing_modules(failures: str) -> list[str]:
    """List what Python or Node could not import, as paths without an extension.

    Node's own files start with `./`, and a distribution that is not installed ends in `METADATA`.
    """
    python = re.findall(r"No module named '([\w.]+)'", failures)
    members = re.findall(r"cannot import name '(\w+)' from [a-z ]*'([\w.]+)'", failures)
    python += [f"{package}.{name}" for name, package in members]
    found = [name.replace(".", "/") for name in python]
    found += [
        name + METADATA for name in re.findall(r"No package metadata was found for ([\w.-]+)", failures)
    ]
    found += re.findall(r"Cannot find (?:module|package) '((?:@[\w.-]+/)?\w[\w.-]*)", failures)
    files = re.findall(r"Cannot find module '(?:/work/|\.\.?/)+([^'\n]+)'", failures)
    found += ["./" + _EXTENSION.sub("", name) for name in files]
    return list(dict.fromkeys(found))


def missing_dependencies(missing: Iterable[str], folder: Path, instruction: str | None = None) -> list[str]:
    """Keep the declared dependencies and the well-known packages, unless the instruction names one's file."""
    declared = {_plain(name) for name in (*_declared(folder), *_WELL_KNOWN.split())}
    declared |= {_IMPORTED_AS.get(name, name.removeprefix("python_")) for name in declared}
    asked = re.findall(r"(?<![\w/])(?:src/)?(\w+)(?:/__init__)?\.py\b", instruction or "")
    return [name for name in missing if _plain(name) in declared and name not in asked]


def ignored_modules(missing: Iterable[str], left_out: Iterable[str]) -> list[str]:
    """Name the entries that git ignores, and that would supply one of the modules."""
    paths = [entry.removesuffix(f" ({IGNORED})") for entry in left_out if entry.endswith(f" ({IGNORED})")]
    stems = {path: f"/{_EXTENSION.sub('', path).rstrip('/')}/" for path in paths}
    names = [f"/{name.removeprefix('./')}/" for name in missing]
    return [
        path
        for path, stem in stems.items()
        if any(stem.endswith(name) or name.startswith(stem) for name in names)
    ]


def _plain(name: str) -> str:
    return re.sub(r"[-.]", "_", name.lower())


def _declared(folder: Path) -> Iterator[str]:
    """A malformed file declares nothing. The tool that it is for reports that better."""
    for file in (*folder.glob("*requirements*.txt"), *folder.glob("requirements/*.txt")):
        yield from re.findall(r"(?m)^\w[\w.-]*", content_of(file))
    for name in ("setup.py", "setup.cfg", "tox.ini"):
        requirement = r"""["'](\w[\w.-]*)""" if name == "setup.py" else r"(?m)^[ \t]*(\w[\w.-]*)"
        yield from re.findall(requirement, "\n".join(_SETUPTOOLS.findall(content_of(folder / name))))
    for name, parse in (("pyproject.toml", tomllib.loads), ("package.json", json.loads)):
        with suppress(ValueError, AttributeError):
            table = parse(content_of(folder / name))
            own = table.get("project", table).get("name")
            yield from (each for each in _requirements(table) if each != own)


def _requirements(table: dict[str, Any]) -> Iterator[str]:
    """Below each key that speaks of dependencies is a list of them, named lists, or a table of versions."""
    for key, value in table.items():
        if "dependenc" in key.lower():
            for name, item in value.items() if isinstance(value, dict) else [("", value)]:
                listed = "\n".join(map(str, item)) if isinstance(item, list) else name
                yield from re.findall(r"(?m)^[\w@][\w./-]*", listed)
        elif isinstance(value, dict):
            yield from _requirements(value)
