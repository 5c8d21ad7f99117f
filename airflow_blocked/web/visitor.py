"""Who is asking, and what they may see and do."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Annotated

from fastapi import Depends

from airflow_blocked.core.protocol import Forbidden, NotFound
from airflow_blocked.core.text import storable
from airflow_blocked.ledger.queries import Reach
from airflow_blocked.ledger.queries.reach import waiting_dags
from airflow_blocked.ledger.tables import Block, Cause
from airflow_blocked.ledger.transaction import Transaction
from airflow_blocked.provider import database
from airflow_blocked.provider.auth import GetUserDep, Permissions, Thing


class Visitor:
    def __init__(self, tx: Transaction, permissions: Permissions) -> None:
        self.tx = tx
        self.permissions = permissions
        self.name = storable(permissions.user_name, 200)

    @cached_property
    def reach(self) -> Reach:
        if not self.permissions.allow("GET", "task instances", None):
            raise Forbidden("You may not read task instances.")
        return Reach(self.permissions.readable_dags())

    def reading(self, dag_id: str | None) -> Reach:
        """The reach for a request that may name a Dag."""
        if dag_id is None:
            return self.reach
        if not self.permissions.allow("GET", "task instances", dag_id):
            raise Forbidden(f"You may not read the task instances of {dag_id!r}.")
        return Reach(self.permissions.readable_dags() | {dag_id})

    def may_edit(self, thing: Thing, dag_id: str) -> bool:
        return self.permissions.allow("PUT", thing, dag_id)

    def editable(self, dag_ids: Iterable[str]) -> set[str]:
        return {dag_id for dag_id in dag_ids if self.may_edit("task instances", dag_id)}

    def must_edit(self, thing: Thing, dag_id: str) -> None:
        if not self.may_edit(thing, dag_id):
            raise Forbidden(f"You may not edit the {thing} of {dag_id!r}.")

    def block(self, public_id: str, *, follow: bool = False) -> Block:
        found = self.reach.by_id(self.tx, public_id, follow=follow)
        if not isinstance(found, Block):
            raise NotFound(f"{public_id!r} is a cause, and no block.")
        return found

    def editable_block(self, public_id: str, thing: Thing = "task instances") -> Block:
        block = self.block(public_id)
        self.must_edit(thing, block.dag_id)
        return block

    def cause(self, public_id: str) -> Cause:
        found = self.reach.by_id(self.tx, public_id)
        if not isinstance(found, Cause):
            raise NotFound(f"{public_id!r} is a block, and no cause.")
        return found

    def editable_dags(self, cause: Cause, *, every: bool = False) -> set[str]:
        """Of the Dags that wait for a cause, or did. With ``every``, no other Dag may be among them."""
        dag_ids = waiting_dags(self.tx, cause) or set(cause.dag_ids)
        editable = self.editable(dag_ids)
        if not editable:
            raise Forbidden(f"You may not edit any task that waits for {cause.public_id}.")
        if every and editable != dag_ids:
            raise Forbidden(
                f"This would also affect tasks that wait for {cause.public_id} and are not yours."
            )
        return editable


def _visit(user: GetUserDep) -> Iterator[Visitor]:
    with database.begin() as tx:
        yield Visitor(tx, Permissions(user, tx))


# In this scope the transaction is committed before the answer is sent.
Visit = Annotated[Visitor, Depends(_visit, scope="function")]
