"""Create the ledger."""

import sqlalchemy as sa
from airflow.models.base import StringID
from alembic import op

from airflow_blocked.ledger.columns import Id, LongText, Timestamp

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "blocked_lease",
        sa.Column("id", Id, nullable=False),
        sa.Column("holder", sa.String(32), nullable=False),
        sa.Column("expires_at", Timestamp, nullable=False),
        sa.PrimaryKeyConstraint("id", name="blocked_lease_pkey"),
    )
    op.create_table(
        "blocked_plan",
        sa.Column("id", Id, nullable=False),
        sa.Column("key", sa.String(32), nullable=False),
        sa.Column("dag_id", StringID(), nullable=False),
        sa.Column("run_id", StringID(), nullable=False),
        sa.Column("team", StringID(), nullable=True),
        sa.Column("is_test", sa.Boolean(), nullable=False),
        sa.Column("lineage", sa.String(32), nullable=False),
        sa.Column("first_run_id", StringID(), nullable=False),
        sa.Column("generation", sa.Integer(), nullable=False),
        sa.Column("carried", LongText, nullable=True),
        sa.Column("compensated", sa.Boolean(), nullable=False),
        sa.Column("skipped_seconds", sa.Double(), nullable=False),
        sa.Column("rules", LongText, nullable=False),
        sa.Column("asked", LongText, nullable=True),
        sa.Column("asked_at", Timestamp, nullable=True),
        sa.Column("clear_number", sa.Integer(), nullable=False),
        sa.Column("started_at", Timestamp, nullable=True),
        sa.Column("ended_at", Timestamp, nullable=True),
        sa.Column("retries", sa.Integer(), nullable=False),
        sa.Column("extra_retries", sa.Integer(), nullable=False),
        sa.Column("suspended_by", sa.Text(), nullable=True),
        sa.Column("stop", sa.String(40), nullable=True),
        sa.Column("stop_note", sa.Text(), nullable=True),
        sa.Column("denials", LongText, nullable=False),
        sa.PrimaryKeyConstraint("id", name="blocked_plan_pkey"),
        sa.UniqueConstraint("key", name="blocked_plan_key_uq"),
    )
    op.create_index("idx_blocked_plan_dag_id_run_id", "blocked_plan", ["dag_id", "run_id"])
    op.create_index("idx_blocked_plan_ended_at", "blocked_plan", ["ended_at"])
    op.create_index("idx_blocked_plan_lineage", "blocked_plan", ["lineage"])
    op.create_table(
        "blocked_purse",
        sa.Column("id", Id, nullable=False),
        sa.Column("lineage", sa.String(32), nullable=False),
        sa.Column("spent", LongText, nullable=False),
        sa.Column("extra", LongText, nullable=False),
        sa.PrimaryKeyConstraint("id", name="blocked_purse_pkey"),
        sa.UniqueConstraint("lineage", name="blocked_purse_lineage_uq"),
    )
    op.create_table(
        "blocked_dependency",
        sa.Column("id", Id, nullable=False),
        sa.Column("key", sa.String(32), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("team", StringID(), nullable=True),
        sa.Column("dag_id", StringID(), nullable=True),
        sa.Column("plan_id", Id, nullable=True),
        sa.Column("declared", LongText, nullable=False),
        sa.Column("health", LongText, nullable=False),
        sa.ForeignKeyConstraint(
            ["plan_id"], ["blocked_plan.id"], name="blocked_dependency_plan_id_fkey", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name="blocked_dependency_pkey"),
        sa.UniqueConstraint("key", name="blocked_dependency_key_uq"),
    )
    op.create_index("idx_blocked_dependency_plan_id", "blocked_dependency", ["plan_id"])
    op.create_table(
        "blocked_event",
        sa.Column("id", Id, nullable=False),
        sa.Column("plan_id", Id, nullable=True),
        sa.Column("node_id", Id, nullable=True),
        sa.Column("cause_id", Id, nullable=True),
        sa.Column("at", Timestamp, nullable=False),
        sa.Column("kind", sa.String(40), nullable=False),
        sa.Column("text", sa.Text(), nullable=False),
        sa.Column("actor", sa.Text(), nullable=True),
        sa.ForeignKeyConstraint(
            ["plan_id"], ["blocked_plan.id"], name="blocked_event_plan_id_fkey", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name="blocked_event_pkey"),
    )
    op.create_index("idx_blocked_event_cause_id", "blocked_event", ["cause_id"])
    op.create_index("idx_blocked_event_node_id", "blocked_event", ["node_id"])
    op.create_index("idx_blocked_event_plan_id", "blocked_event", ["plan_id"])
    op.create_table(
        "blocked_layout",
        sa.Column("id", Id, nullable=False),
        sa.Column("plan_id", Id, nullable=False),
        sa.Column("task_id", StringID(), nullable=False),
        sa.Column("digest", sa.String(32), nullable=False),
        sa.Column("slots", LongText, nullable=False),
        sa.ForeignKeyConstraint(
            ["plan_id"], ["blocked_plan.id"], name="blocked_layout_plan_id_fkey", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name="blocked_layout_pkey"),
        sa.UniqueConstraint("plan_id", "task_id", name="blocked_layout_plan_id_task_id_uq"),
    )
    op.create_table(
        "blocked_node",
        sa.Column("id", Id, nullable=False),
        sa.Column("plan_id", Id, nullable=False),
        sa.Column("task_id", StringID(), nullable=False),
        sa.Column("map_index", sa.Integer(), nullable=False),
        sa.Column("rules", LongText, nullable=False),
        sa.Column("input_hash", sa.String(32), nullable=True),
        sa.Column("state", sa.String(40), nullable=False),
        sa.Column("settled", sa.Boolean(), nullable=False),
        sa.Column("ending", sa.String(40), nullable=True),
        sa.Column("note", sa.Text(), nullable=True),
        sa.Column("reason", sa.String(40), nullable=True),
        sa.Column("doomed", sa.Boolean(), nullable=False),
        sa.Column("retries", sa.Integer(), nullable=False),
        sa.Column("crashes", sa.Integer(), nullable=False),
        sa.Column("debt", sa.String(40), nullable=True),
        sa.Column("skipped_rechecks", sa.Integer(), nullable=False),
        sa.Column("started_at", Timestamp, nullable=False),
        sa.Column("went_at", Timestamp, nullable=True),
        sa.Column("progress_at", Timestamp, nullable=False),
        sa.Column("first_outage_at", Timestamp, nullable=True),
        sa.Column("retry_at", Timestamp, nullable=True),
        sa.Column("deadline", Timestamp, nullable=True),
        sa.Column("was_ready", sa.Boolean(), nullable=False),
        sa.Column("in_body", sa.Boolean(), nullable=False),
        sa.Column("parked", sa.Boolean(), nullable=False),
        sa.Column("has_continuation", sa.Boolean(), nullable=False),
        sa.Column("clear_seen", sa.Boolean(), nullable=False),
        sa.Column("plain_xcom", sa.Boolean(), nullable=False),
        sa.Column("has_journal", sa.Boolean(), nullable=False),
        sa.Column("has_effects", sa.Boolean(), nullable=False),
        sa.Column("undone", sa.Boolean(), nullable=False),
        sa.Column("artifacts", LongText, nullable=False),
        sa.Column("attempt_id", sa.String(36), nullable=False),
        sa.Column("try_number", sa.Integer(), nullable=False),
        sa.Column("max_tries", sa.Integer(), nullable=False),
        sa.Column("accounted_try", sa.Integer(), nullable=False),
        sa.Column("launch", sa.String(32), nullable=False),
        sa.Column("past_launches", LongText, nullable=False),
        sa.Column("sequence", sa.Integer(), nullable=False),
        sa.Column("reply", LongText, nullable=True),
        sa.ForeignKeyConstraint(
            ["plan_id"], ["blocked_plan.id"], name="blocked_node_plan_id_fkey", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name="blocked_node_pkey"),
        sa.UniqueConstraint(
            "plan_id", "task_id", "map_index", name="blocked_node_plan_id_task_id_map_index_uq"
        ),
    )
    op.create_index("idx_blocked_node_launch", "blocked_node", ["launch"])
    op.create_index("idx_blocked_node_settled", "blocked_node", ["settled"])
    op.create_table(
        "blocked_signal",
        sa.Column("id", Id, nullable=False),
        sa.Column("plan_id", Id, nullable=False),
        sa.Column("key", sa.String(32), nullable=False),
        sa.Column("payload", LongText, nullable=True),
        sa.ForeignKeyConstraint(
            ["plan_id"], ["blocked_plan.id"], name="blocked_signal_plan_id_fkey", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name="blocked_signal_pkey"),
        sa.UniqueConstraint("plan_id", "key", name="blocked_signal_plan_id_key_uq"),
    )
    op.create_table(
        "blocked_batch",
        sa.Column("id", Id, nullable=False),
        sa.Column("node_id", Id, nullable=False),
        sa.Column("key", sa.String(32), nullable=False),
        sa.Column("entries", LongText, nullable=True),
        sa.ForeignKeyConstraint(
            ["node_id"], ["blocked_node.id"], name="blocked_batch_node_id_fkey", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name="blocked_batch_pkey"),
        sa.UniqueConstraint("key", name="blocked_batch_key_uq"),
    )
    op.create_index("idx_blocked_batch_node_id", "blocked_batch", ["node_id"])
    op.create_table(
        "blocked_cause",
        sa.Column("id", Id, nullable=False),
        sa.Column("key", sa.String(32), nullable=False),
        sa.Column("open_key", sa.String(32), nullable=True),
        sa.Column("kind", sa.String(40), nullable=False),
        sa.Column("subject", sa.Text(), nullable=False),
        sa.Column("plan_id", Id, nullable=True),
        sa.Column("dependency_id", Id, nullable=True),
        sa.Column("is_test", sa.Boolean(), nullable=False),
        sa.Column("reason", sa.String(40), nullable=False),
        sa.Column("message", sa.Text(), nullable=False),
        sa.Column("needs_person", sa.Boolean(), nullable=False),
        sa.Column("opened_at", Timestamp, nullable=False),
        sa.Column("closed_at", Timestamp, nullable=True),
        sa.Column("leader_id", Id, nullable=True),
        sa.Column("next_check_at", Timestamp, nullable=True),
        sa.Column("cleared", sa.Boolean(), nullable=False),
        sa.Column("probe_note", sa.Text(), nullable=True),
        sa.Column("probe_passed", sa.Boolean(), nullable=False),
        sa.Column("probe_broken", sa.Boolean(), nullable=False),
        sa.Column("credentials", LongText, nullable=False),
        sa.Column("credential_hash", sa.String(32), nullable=True),
        sa.Column("chain", LongText, nullable=True),
        sa.Column("owner", sa.Text(), nullable=False),
        sa.Column("sla_at", Timestamp, nullable=True),
        sa.Column("told", sa.Integer(), nullable=False),
        sa.Column("escalate_at", Timestamp, nullable=True),
        sa.Column("acked_by", sa.Text(), nullable=True),
        sa.Column("about", sa.String(32), nullable=True),
        sa.Column("dag_ids", LongText, nullable=False),
        sa.ForeignKeyConstraint(
            ["dependency_id"],
            ["blocked_dependency.id"],
            name="blocked_cause_dependency_id_fkey",
            ondelete="CASCADE",
        ),
        sa.ForeignKeyConstraint(
            ["plan_id"], ["blocked_plan.id"], name="blocked_cause_plan_id_fkey", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name="blocked_cause_pkey"),
        sa.UniqueConstraint("open_key", name="blocked_cause_open_key_uq"),
    )
    op.create_index("idx_blocked_cause_closed_at", "blocked_cause", ["closed_at"])
    op.create_index("idx_blocked_cause_dependency_id", "blocked_cause", ["dependency_id"])
    op.create_index("idx_blocked_cause_escalate_at", "blocked_cause", ["escalate_at"])
    op.create_index("idx_blocked_cause_plan_id", "blocked_cause", ["plan_id"])
    op.create_table(
        "blocked_effect",
        sa.Column("id", Id, nullable=False),
        sa.Column("key", sa.String(32), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("label", sa.Text(), nullable=False),
        sa.Column("own_key", sa.String(32), nullable=False),
        sa.Column("origin", sa.Text(), nullable=False),
        sa.Column("scope", sa.String(40), nullable=False),
        sa.Column("status", sa.String(40), nullable=False),
        sa.Column("epoch", sa.Integer(), nullable=False),
        sa.Column("input_hash", sa.String(32), nullable=False),
        sa.Column("conflict", sa.String(32), nullable=True),
        sa.Column("rulings", LongText, nullable=False),
        sa.Column("idempotent", sa.Boolean(), nullable=False),
        sa.Column("dag_id", StringID(), nullable=False),
        sa.Column("run_id", StringID(), nullable=False),
        sa.Column("task", sa.Text(), nullable=False),
        sa.Column("lineage", sa.String(32), nullable=False),
        sa.Column("node_id", Id, nullable=True),
        sa.Column("launch", sa.String(32), nullable=False),
        sa.Column("started_at", Timestamp, nullable=False),
        sa.Column("was_in_doubt", sa.Boolean(), nullable=False),
        sa.Column("confirmed_at", Timestamp, nullable=True),
        sa.Column("result", LongText, nullable=True),
        sa.Column("problem", sa.Text(), nullable=True),
        sa.Column("undo_arguments", LongText, nullable=True),
        sa.ForeignKeyConstraint(
            ["node_id"], ["blocked_node.id"], name="blocked_effect_node_id_fkey", ondelete="SET NULL"
        ),
        sa.PrimaryKeyConstraint("id", name="blocked_effect_pkey"),
        sa.UniqueConstraint("key", name="blocked_effect_key_uq"),
    )
    op.create_index("idx_blocked_effect_lineage", "blocked_effect", ["lineage"])
    op.create_index("idx_blocked_effect_node_id", "blocked_effect", ["node_id"])
    op.create_index("idx_blocked_effect_status", "blocked_effect", ["status"])
    op.create_table(
        "blocked_place",
        sa.Column("id", Id, nullable=False),
        sa.Column("dependency_id", Id, nullable=False),
        sa.Column("node_id", Id, nullable=False),
        sa.ForeignKeyConstraint(
            ["dependency_id"],
            ["blocked_dependency.id"],
            name="blocked_place_dependency_id_fkey",
            ondelete="CASCADE",
        ),
        sa.ForeignKeyConstraint(
            ["node_id"], ["blocked_node.id"], name="blocked_place_node_id_fkey", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name="blocked_place_pkey"),
        sa.UniqueConstraint("dependency_id", "node_id", name="blocked_place_dependency_id_node_id_uq"),
    )
    op.create_index("idx_blocked_place_node_id", "blocked_place", ["node_id"])
    op.create_table(
        "blocked_question",
        sa.Column("id", Id, nullable=False),
        sa.Column("node_id", Id, nullable=False),
        sa.Column("key", sa.String(32), nullable=False),
        sa.Column("shown", sa.String(32), nullable=False),
        sa.Column("subject", sa.Text(), nullable=False),
        sa.Column("body", LongText, nullable=True),
        sa.Column("approvers", LongText, nullable=False),
        sa.Column("status", sa.String(40), nullable=False),
        sa.Column("withdrawn", sa.Boolean(), nullable=False),
        sa.Column("expires_at", Timestamp, nullable=True),
        sa.Column("closed_at", Timestamp, nullable=True),
        sa.Column("answered_at", Timestamp, nullable=True),
        sa.Column("answered_by", sa.Text(), nullable=True),
        sa.Column("comment", sa.Text(), nullable=True),
        sa.ForeignKeyConstraint(
            ["node_id"], ["blocked_node.id"], name="blocked_question_node_id_fkey", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name="blocked_question_pkey"),
    )
    op.create_index("idx_blocked_question_node_id", "blocked_question", ["node_id"])
    op.create_index("idx_blocked_question_status", "blocked_question", ["status"])
    op.create_table(
        "blocked_wait",
        sa.Column("id", Id, nullable=False),
        sa.Column("node_id", Id, nullable=False),
        sa.Column("key", sa.String(32), nullable=False),
        sa.Column("expires_at", Timestamp, nullable=True),
        sa.Column("timed_out", sa.Boolean(), nullable=False),
        sa.ForeignKeyConstraint(
            ["node_id"], ["blocked_node.id"], name="blocked_wait_node_id_fkey", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name="blocked_wait_pkey"),
        sa.UniqueConstraint("node_id", "key", name="blocked_wait_node_id_key_uq"),
    )
    op.create_table(
        "blocked_block",
        sa.Column("id", Id, nullable=False),
        sa.Column("node_id", Id, nullable=False),
        sa.Column("cause_id", Id, nullable=False),
        sa.Column("dag_id", StringID(), nullable=False),
        sa.Column("owner", sa.Text(), nullable=False),
        sa.Column("reason", sa.String(40), nullable=False),
        sa.Column("message", sa.Text(), nullable=False),
        sa.Column("condition", sa.Text(), nullable=False),
        sa.Column("since", Timestamp, nullable=False),
        sa.Column("ended_at", Timestamp, nullable=True),
        sa.Column("outcome", sa.String(40), nullable=True),
        sa.Column("waiting", sa.Boolean(), nullable=False),
        sa.Column("is_manual", sa.Boolean(), nullable=False),
        sa.Column("by_design", sa.Boolean(), nullable=False),
        sa.Column("adopted", sa.Boolean(), nullable=False),
        sa.Column("chain_key", sa.String(32), nullable=True),
        sa.Column("own_chain", sa.Boolean(), nullable=False),
        sa.Column("needs_body", sa.Boolean(), nullable=False),
        sa.Column("called_at", Timestamp, nullable=True),
        sa.Column("next_check_at", Timestamp, nullable=True),
        sa.Column("expires_at", Timestamp, nullable=False),
        sa.Column("checks", sa.Integer(), nullable=False),
        sa.Column("checked_at", Timestamp, nullable=True),
        sa.Column("resumed_by", sa.Text(), nullable=True),
        sa.Column("fired", sa.Boolean(), nullable=False),
        sa.Column("canary", sa.Boolean(), nullable=False),
        sa.Column("can_watch", sa.Boolean(), nullable=False),
        sa.Column("watching", sa.Boolean(), nullable=False),
        sa.Column("parked_at", Timestamp, nullable=True),
        sa.Column("timer_at", Timestamp, nullable=True),
        sa.Column("wake_by", Timestamp, nullable=True),
        sa.ForeignKeyConstraint(
            ["cause_id"], ["blocked_cause.id"], name="blocked_block_cause_id_fkey", ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(
            ["node_id"], ["blocked_node.id"], name="blocked_block_node_id_fkey", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name="blocked_block_pkey"),
    )
    op.create_index("idx_blocked_block_cause_id_ended_at", "blocked_block", ["cause_id", "ended_at"])
    op.create_index("idx_blocked_block_ended_at", "blocked_block", ["ended_at"])
    op.create_index("idx_blocked_block_node_id", "blocked_block", ["node_id"])
    op.create_index("idx_blocked_block_parked_at", "blocked_block", ["parked_at"])
    op.create_table(
        "blocked_message",
        sa.Column("id", Id, nullable=False),
        sa.Column("key", sa.String(32), nullable=False),
        sa.Column("kind", sa.String(40), nullable=False),
        sa.Column("cause_id", Id, nullable=True),
        sa.Column("node_id", Id, nullable=True),
        sa.Column("dag_id", StringID(), nullable=True),
        sa.Column("chain", LongText, nullable=True),
        sa.Column("levels", LongText, nullable=False),
        sa.Column("note", sa.Text(), nullable=True),
        sa.Column("created_at", Timestamp, nullable=False),
        sa.Column("due_at", Timestamp, nullable=True),
        sa.Column("tries", sa.Integer(), nullable=False),
        sa.Column("reached", LongText, nullable=False),
        sa.Column("error", sa.Text(), nullable=True),
        sa.Column("delivered_at", Timestamp, nullable=True),
        sa.Column("fallback_at", Timestamp, nullable=True),
        sa.ForeignKeyConstraint(
            ["cause_id"], ["blocked_cause.id"], name="blocked_message_cause_id_fkey", ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(
            ["node_id"], ["blocked_node.id"], name="blocked_message_node_id_fkey", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name="blocked_message_pkey"),
        sa.UniqueConstraint("key", name="blocked_message_key_uq"),
    )
    op.create_index("idx_blocked_message_cause_id", "blocked_message", ["cause_id"])
    op.create_index("idx_blocked_message_due_at", "blocked_message", ["due_at"])
    op.create_index("idx_blocked_message_node_id", "blocked_message", ["node_id"])


def downgrade() -> None:
    for table in (
        "blocked_message",
        "blocked_block",
        "blocked_wait",
        "blocked_question",
        "blocked_place",
        "blocked_effect",
        "blocked_cause",
        "blocked_batch",
        "blocked_signal",
        "blocked_node",
        "blocked_layout",
        "blocked_event",
        "blocked_dependency",
        "blocked_purse",
        "blocked_plan",
        "blocked_lease",
    ):
        op.drop_table(table)
