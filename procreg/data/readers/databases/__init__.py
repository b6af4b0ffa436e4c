"""Connections that run one read-only query: SQLite through the standard library, servers through SQLAlchemy."""
