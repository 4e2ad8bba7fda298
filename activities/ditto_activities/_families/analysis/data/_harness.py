"""Runs in the sandbox, with any Python 3 and the standard library: calls the program, and writes what it returns.

`input.jsonl` has, for each table, an object with its name and columns and then `[number, cells]` for each row.
`result.jsonl` gets the returned value. The lists under the keys named on the command line are emptied there, and
follow as `[key, item]` lines, so that the worker never holds them whole. A fault goes to `fault.txt`.
"""

import json
import sys
import traceback
from typing import Any


def _input() -> "dict[str, Any]":
    given: dict[str, Any] = {"tables": {}}
    with open("input.jsonl", encoding="utf-8") as file:
        for item in map(json.loads, file):
            if isinstance(item, dict):
                columns, rows, numbers = item["columns"], [], []  # type: (Any, Any, Any)
                given["tables"][item["name"]] = rows
                if item["main"]:
                    given.update(rows=rows, row_numbers=numbers, columns=columns)
            else:
                numbers.append(item[0])
                rows.append({name: item[1][at] for at, name in enumerate(columns)})
    return given


def _plain(value: Any) -> Any:
    if hasattr(value, "isoformat"):
        return value.isoformat()
    if hasattr(value, "as_integer_ratio"):
        return int(value) if value == int(value) else float(value)
    raise TypeError(f"the result holds a {type(value).__name__}, which is not JSON")


def _main() -> None:
    with open("program.py", encoding="utf-8") as file:
        source = file.read()
    try:
        scope: dict[str, Any] = {"__name__": "program"}
        exec(compile(source, "program.py", "exec"), scope)
        result = scope["program"](_input())
        lists = {}
        for key in sys.argv[1:]:
            if isinstance(result, dict) and isinstance(result.get(key), (list, tuple)):
                lists[key], result = result[key], {**result, key: []}
        encode = json.JSONEncoder(
            allow_nan=False, default=_plain, separators=(",", ":"), ensure_ascii=False
        ).encode
        with open("result.jsonl", "w", encoding="utf-8") as out:
            out.write(encode(result) + "\n")
            for key, items in lists.items():
                out.writelines(encode([key, item]) + "\n" for item in items)
    except BaseException as error:
        frames = [
            frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename == "program.py"
        ]
        where = "".join(f"In `{frame.line}`:\n" for frame in frames[-1:])
        with open("fault.txt", "w", encoding="utf-8", errors="replace") as out:
            out.write(where + "".join(traceback.format_exception_only(type(error), error))[:2000])


if __name__ == "__main__":
    _main()
