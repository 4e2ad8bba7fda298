"""The test kit: real workers to kill, and the checks that are built on them."""
