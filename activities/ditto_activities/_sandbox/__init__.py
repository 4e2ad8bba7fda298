"""Runs untrusted commands in Docker or bubblewrap, never on the host."""
