"""Context: how it is stored, and which of its items to keep."""
