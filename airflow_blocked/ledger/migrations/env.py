from airflow import settings
from alembic import context

from airflow_blocked.ledger.migrations import VERSION_TABLE

if context.is_offline_mode():
    context.configure(url=context.config.get_main_option("sqlalchemy.url"), version_table=VERSION_TABLE)
    with context.begin_transaction():
        context.run_migrations()
else:
    with settings.get_engine().begin() as connection:
        context.configure(connection=connection, version_table=VERSION_TABLE, render_as_batch=True)
        context.run_migrations()
