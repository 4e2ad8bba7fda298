"""The tools of the data and code workflows."""
