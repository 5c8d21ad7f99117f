"""The REST API's queries."""

from __future__ import annotations

from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import BaseModel

from airflow_blocked.ledger import lookup, queries
from airflow_blocked.web import inputs
from airflow_blocked.web.inputs import InPath, MapIndex
from airflow_blocked.web.visitor import Visit

# A run id may hold a slash.
RUN = "/dags/{dag_id}/runs/{run_id:path}"

router = APIRouter(tags=["Queries"])


class Dependencies(BaseModel):
    dependencies: list[queries.DependencyRow]


class Outline(BaseModel):
    boxes: list[queries.Box]


class Plans(BaseModel):
    plans: list[queries.PlanRow]


@router.get("/causes")
def list_causes(visitor: Visit, given: Annotated[inputs.Filtered, Query()]) -> queries.CausePage:
    """Open causes, the most urgent first."""
    return queries.open_causes(visitor.tx, visitor.reading(given.dag_id), given.wanted(), given.window())


@router.get("/causes/{cause_id}")
def get_cause(visitor: Visit, cause_id: InPath) -> queries.CauseDetail:
    """A cause, open or ended, with its history."""
    return queries.cause_detail(visitor.tx, visitor.reach, visitor.cause(cause_id))


@router.get("/blocks")
def list_blocks(visitor: Visit, given: Annotated[inputs.FilteredBlocks, Query()]) -> queries.BlockPage:
    """Blocked tasks, the oldest first."""
    reach = visitor.reading(given.dag_id)
    wanted = given.wanted(visitor.cause(given.cause) if given.cause else None)
    return queries.blocked_tasks(visitor.tx, reach, wanted, given.window(), behind=given.behind)


@router.get("/blocks/{block_id}")
def get_block(visitor: Visit, block_id: InPath) -> queries.NodeDetail:
    """The task that has, or had, this block."""
    return queries.node_detail(visitor.tx, visitor.reach, visitor.block(block_id).node)


@router.get("/dags/{dag_id}/runs")
def list_plans(
    visitor: Visit,
    dag_id: InPath,
    limit: Annotated[int, Query(ge=1, le=inputs.MAX_PAGE)] = 50,
    offset: Annotated[int, Query(ge=0)] = 0,
) -> Plans:
    """The runs of a Dag that the ledger knows, the latest first."""
    visitor.reading(dag_id)
    return Plans(plans=queries.recent_plans(visitor.tx, dag_id, queries.Window(limit, offset)))


@router.get(RUN + "/tasks/{task_id}")
def get_task(
    visitor: Visit, dag_id: InPath, run_id: InPath, task_id: InPath, map_index: MapIndex = -1
) -> queries.NodeDetail:
    """A guarded task, with its checkpoint, effects and history."""
    reach = visitor.reading(dag_id)
    return queries.node_detail(visitor.tx, reach, lookup.node(visitor.tx, dag_id, run_id, task_id, map_index))


@router.get(RUN + "/graph")
def get_graph(visitor: Visit, dag_id: InPath, run_id: InPath) -> Outline:
    """A run's graph, with the paths to its root causes. Large mapped tasks are collapsed."""
    visitor.reading(dag_id)
    return Outline(boxes=queries.outline(visitor.tx, dag_id, run_id))


@router.get(RUN)
def get_plan(visitor: Visit, dag_id: InPath, run_id: InPath) -> queries.PlanDetail:
    """A run, with its nodes, budgets and generations."""
    return queries.plan_detail(visitor.tx, visitor.reading(dag_id), dag_id, run_id)


@router.get("/dependencies")
def list_dependencies(visitor: Visit) -> Dependencies:
    """Dependencies and their breakers."""
    return Dependencies(dependencies=queries.dependency_rows(visitor.tx, visitor.reach))


@router.get("/effects")
def list_effects(visitor: Visit, given: Annotated[inputs.Paged, Query()]) -> queries.EffectPage:
    """Effects, those in doubt first."""
    reach = visitor.reading(given.dag_id)
    return queries.effect_rows(visitor.tx, reach, given.window(), given.dag_id, given.run_id)


@router.get("/time-lost")
def get_time_lost(visitor: Visit, given: Annotated[inputs.Period, Query()]) -> queries.TimeLost:
    """How long tasks have been blocked, by reason and by dependency."""
    return queries.time_lost(visitor.tx, visitor.reading(given.dag_id), given.length(), given.dag_id)
