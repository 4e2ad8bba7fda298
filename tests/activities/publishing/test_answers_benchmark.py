import runpy

from tests.support import ROOT


def test_rows_are_compared_as_multisets_with_a_tolerance_for_floats_only():
    same_rows = runpy.run_path(str(ROOT / "benchmarks" / "answers.py"))["same_rows"]
    assert same_rows([["b", 0.1 + 0.2], ["a", None], ["c", 2]], [["c", 2.0], ["a", None], ["b", 0.3]])
    assert not same_rows([[1], [1], [2]], [[1], [2], [2]])
    assert not same_rows([[1]], [[1], [1]])
    assert not same_rows([["a", 1]], [["a"]])
    assert not same_rows([[10_000_001]], [[10_000_000]])
    assert not same_rows([[0.301]], [[0.3]])
