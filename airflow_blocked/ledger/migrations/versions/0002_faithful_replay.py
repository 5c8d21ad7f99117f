"""Format 2: the latest value of each cursor, call history, and what an effect was given."""

import sqlalchemy as sa
from alembic import op

from airflow_blocked.ledger.columns import Id, LongText, Timestamp

revision = "0002"
down_revision = "0001"


def _new_columns() -> list[tuple[str, sa.Column]]:  # type: ignore[type-arg]
    return [
        ("blocked_node", sa.Column("format1_input_hash", sa.String(32))),
        ("blocked_node", sa.Column("step_retries", sa.Integer(), nullable=False, server_default="0")),
        ("blocked_node", sa.Column("journal_since", Timestamp)),
        ("blocked_node", sa.Column("call_count", sa.Integer(), nullable=False, server_default="0")),
        ("blocked_batch", sa.Column("format", sa.Integer(), nullable=False, server_default="1")),
        ("blocked_effect", sa.Column("inputs", LongText)),
        ("blocked_effect", sa.Column("conflict_in", sa.Text())),
        ("blocked_effect", sa.Column("writes", LongText)),
        ("blocked_question", sa.Column("label", sa.Text())),
        ("blocked_wait", sa.Column("number", sa.Integer(), nullable=False, server_default="1")),
    ]


def _create_part_of_node(table: str, *columns: sa.schema.SchemaItem) -> None:
    op.create_table(
        table,
        sa.Column("id", Id, nullable=False),
        sa.Column("node_id", Id, nullable=False),
        *columns,
        sa.ForeignKeyConstraint(
            ["node_id"], ["blocked_node.id"], name=f"{table}_node_id_fkey", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name=f"{table}_pkey"),
    )


def upgrade() -> None:
    for table, column in _new_columns():
        op.add_column(table, column)
    _create_part_of_node(
        "blocked_cursor",
        sa.Column("key", sa.String(32), nullable=False),
        sa.Column("value", LongText, nullable=False),
        sa.UniqueConstraint("node_id", "key", name="blocked_cursor_node_id_key_uq"),
    )
    _create_part_of_node(
        "blocked_calls",
        sa.Column("size", sa.Integer(), nullable=False),
        sa.Column("records", LongText, nullable=False),
    )
    op.create_index("idx_blocked_calls_node_id", "blocked_calls", ["node_id"])
    op.execute("update blocked_node set format1_input_hash = input_hash where has_journal or has_effects")
    op.execute("update blocked_node set journal_since = coalesce(went_at, started_at) where has_journal")


def downgrade() -> None:
    op.drop_table("blocked_calls")
    op.drop_table("blocked_cursor")
    for table, column in _new_columns():
        # Not in a batch: on SQLite that copies the table, and deletes all that refers to it.
        op.drop_column(table, column.name)
