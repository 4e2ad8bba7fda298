"""Durable state: the SQL database, Memory on top of it, and the artifact store."""
