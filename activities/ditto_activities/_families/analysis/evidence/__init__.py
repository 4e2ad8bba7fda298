"""Checks that what a model says about a result comes from that result, by the rules of docs/figures.md."""
