"""The tools of the code modes."""
