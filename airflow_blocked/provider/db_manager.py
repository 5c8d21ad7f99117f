"""What ``airflow db migrate`` and ``airflow db reset`` use for the ledger's tables."""

from __future__ import annotations

from pathlib import Path

from airflow.utils.db_manager import BaseDBManager
from alembic import command

from airflow_blocked.ledger import migrations
from airflow_blocked.ledger.tables import Row

_FOLDER = Path(migrations.__file__).parent


class BlockedDBManager(BaseDBManager):
    metadata = Row.metadata
    version_table_name = migrations.VERSION_TABLE
    migration_dir = str(_FOLDER)
    alembic_file = str(_FOLDER / "alembic.ini")
    supports_table_dropping = True

    def downgrade(
        self, to_revision: str, from_revision: str | None = None, show_sql_only: bool = False
    ) -> None:
        start = f"{from_revision}:" if from_revision else ""
        command.downgrade(self.get_alembic_config(), revision=start + to_revision, sql=show_sql_only)
