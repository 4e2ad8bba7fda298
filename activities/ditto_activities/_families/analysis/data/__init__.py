"""The tools of the data modes."""
