"""Runs mixed tasks on four workers while workers and servers fail. See docs/soak.md."""
