"""The tools of job recovery."""
