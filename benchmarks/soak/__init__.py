"""Runs mixed tasks on three workers while workers and servers fail. See docs/soak.md."""
