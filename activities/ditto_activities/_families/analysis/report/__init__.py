"""The manifest of every family's folder, and the readable forms of a data or code report."""
