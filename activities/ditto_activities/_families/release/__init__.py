"""The tools of the release application, which is a conversation."""
