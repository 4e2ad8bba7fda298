"""Checks a data or code report offline."""
