"""Alembic migrations of the ledger's tables."""

VERSION_TABLE = "alembic_version_blocked"
HEAD = "0002"
