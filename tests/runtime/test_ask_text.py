import json
import random

from ditto_runtime._ask_text import ARGUMENT_BYTES, clipped, escaped, size

ALPHABET = 'ab "\\\n\r\x1b\x85\u2028\u202e\u200b\U000e0041é語'


def some_text(rng):
    return "".join(rng.choices(ALPHABET, k=rng.choice([0, 3, 3, 20, 101, 600])))


def some_value(rng, depth):
    kind = rng.choice(["text", "number", "list", "object"] if depth else ["text", "number"])
    if kind == "text":
        return some_text(rng)
    if kind == "number":
        return rng.choice([None, 1.5, 10 ** rng.randrange(400)])
    items = [some_value(rng, depth - 1) for _ in range(rng.choice([0, 2, 9, 150 if depth == 1 else 3]))]
    return items if kind == "list" else {f"{some_text(rng)}{n}": item for n, item in enumerate(items)}


def test_no_value_pushes_out_another_and_no_cut_is_silent():
    rng = random.Random(12)
    for _ in range(100):
        arguments = {"body": some_value(rng, 3), "to": "ada@example.com", "more": some_value(rng, 2)}
        short = clipped(arguments)
        assert size(short) <= ARGUMENT_BYTES
        assert (list(short), short["to"]) == (["body", "to", "more"], "ada@example.com")
        for key in arguments:
            assert short[key] == arguments[key] or " more " in json.dumps(short[key])
        line = escaped(json.dumps(short, ensure_ascii=False))
        assert (line.isprintable(), json.loads(line)) == (True, short)


def test_keys_that_do_not_fit_are_counted():
    short = clipped({f"{'k' * 200}{n}": n for n in range(1000)})
    assert list(short)[-1] == f"… [{1000 - len(short) + 1:,} more keys]"
    assert size(short) <= ARGUMENT_BYTES


def test_deep_nesting_is_bounded():
    value = "x" * 9000
    for _ in range(100):
        value = {"k" * 100: [value]}
    assert size(clipped(value)) <= ARGUMENT_BYTES
