"""The Blocked page, and the tabs on a Dag, a run and a task instance."""

from __future__ import annotations

from collections import Counter
from datetime import timedelta
from typing import Annotated, Literal

from fastapi import APIRouter, Query, Request
from fastapi.responses import HTMLResponse
from pydantic import Field

from airflow_blocked.core.states import NodeState
from airflow_blocked.ledger import lookup, queries
from airflow_blocked.ledger.queries import Filter, Window
from airflow_blocked.web import drawing, inputs
from airflow_blocked.web.inputs import InPath, InQuery
from airflow_blocked.web.rendering import render
from airflow_blocked.web.visitor import Visit

#: Rows of a list that a tab shows beside other things.
_BRIEF = 50

router = APIRouter()


@router.get("/")
def board(request: Request, visitor: Visit, given: Annotated[inputs.Filtered, Query()]) -> HTMLResponse:
    reach = visitor.reading(given.dag_id)
    page = queries.open_causes(visitor.tx, reach, given.wanted(), given.window())
    filtered = given.wanted() != Filter()
    owners = (queries.open_causes(visitor.tx, reach, Filter(), Window(1)) if filtered else page).owners
    return render(request, "board.html", visitor, page=page, given=given, owners=owners, filtered=filtered)


@router.get("/causes/{cause_id}")
def cause(
    request: Request, visitor: Visit, cause_id: InPath, given: Annotated[inputs.Paged, Query()]
) -> HTMLResponse:
    tx, reach, found = visitor.tx, visitor.reach, visitor.cause(cause_id)
    page = queries.blocked_tasks(tx, reach, Filter(cause=found), given.window(), behind=True)
    detail = queries.cause_detail(tx, reach, found)
    return render(request, "cause.html", visitor, cause=detail, page=page, given=given)


@router.get("/dependencies")
def dependencies(request: Request, visitor: Visit, given: Annotated[inputs.Period, Query()]) -> HTMLResponse:
    reach = visitor.reading(given.dag_id)
    lost = queries.time_lost(visitor.tx, reach, given.length(), given.dag_id)
    rows = queries.dependency_rows(visitor.tx, reach)
    return render(request, "dependencies.html", visitor, lost=lost, dependencies=rows, given=given)


@router.get("/effects")
def effects(request: Request, visitor: Visit, given: Annotated[inputs.Paged, Query()]) -> HTMLResponse:
    reach = visitor.reading(given.dag_id)
    page = queries.effect_rows(visitor.tx, reach, given.window(), given.dag_id, given.run_id)
    return render(request, "effects.html", visitor, page=page, given=given)


@router.get("/dag")
def dag_tab(
    request: Request, visitor: Visit, dag_id: InQuery, offset: Annotated[int, Query(ge=0)] = 0
) -> HTMLResponse:
    tx, reach, window = visitor.tx, visitor.reading(dag_id), Window(_BRIEF, offset)
    return render(
        request,
        "dag.html",
        visitor,
        in_tab=True,
        dag_id=dag_id,
        given=window,
        page=queries.open_causes(tx, reach, Filter(dag_id), window),
        lost=queries.time_lost(tx, reach, timedelta(days=7), dag_id),
        plans=queries.recent_plans(tx, dag_id, Window(10)),
    )


@router.get("/run")
def run_tab(request: Request, visitor: Visit, dag_id: InQuery, run_id: InQuery) -> HTMLResponse:
    tx, reach = visitor.tx, visitor.reading(dag_id)
    plan = queries.plan_detail(tx, reach, dag_id, run_id)
    return render(
        request,
        "run.html",
        visitor,
        in_tab=True,
        plan=plan,
        counts=Counter(node.state for node in plan.nodes),
        stopped=[n for n in plan.nodes if n.note and n.state in (NodeState.FAILED, NodeState.CANCELLED)][
            :_BRIEF
        ],
        graph=drawing.draw(queries.outline(tx, dag_id, run_id)),
        size=(drawing.WIDTH, drawing.HEIGHT),
        causes=queries.open_causes(tx, reach, Filter(dag_id, run_id), Window(_BRIEF)),
        effects=queries.effect_rows(tx, reach, Window(_BRIEF), dag_id, run_id),
    )


@router.get("/task")
def task_tab(
    request: Request,
    visitor: Visit,
    dag_id: InQuery,
    run_id: InQuery,
    task_id: InQuery,
    # Airflow leaves its placeholder in the address of a task that is not mapped.
    map_index: Annotated[int, Field(ge=-1, lt=2**31)] | Literal["{MAP_INDEX}"] = -1,
) -> HTMLResponse:
    tx, reach = visitor.tx, visitor.reading(dag_id)
    key = (task_id, map_index if isinstance(map_index, int) else -1)
    plan = queries.plan_detail(tx, reach, dag_id, run_id)
    row = next((node for node in plan.nodes if (node.task_id, node.map_index) == key), None)
    if key not in lookup.nodes_of(tx, dag_id, run_id) and row:
        return render(request, "unstarted.html", visitor, in_tab=True, plan=plan, row=row)
    task = queries.node_detail(tx, reach, lookup.node(tx, dag_id, run_id, *key))
    blocked_on = visitor.cause(task.block.cause) if task.block and task.block.cause else None
    cause = queries.cause_detail(tx, reach, blocked_on) if blocked_on else None
    return render(request, "task.html", visitor, in_tab=True, task=task, cause=cause)
