"""The application that Airflow mounts."""

from __future__ import annotations

from importlib.metadata import version
from typing import Any

from fastapi import APIRouter, Depends, FastAPI, Request
from fastapi.routing import APIRoute
from starlette.types import Lifespan

from airflow_blocked.provider.auth import GetUserDep
from airflow_blocked.web import acting, assets, errors, pages, reading
from airflow_blocked.web.safeguards import Safeguards


async def _logged_in(_: GetUserDep) -> None:
    """Airflow gives a plugin's routes no authentication of its own."""


async def _openapi(request: Request) -> dict[str, Any]:
    return {**request.app.openapi(), "servers": [{"url": request.scope["root_path"]}]}


def _operation_id(route: APIRoute) -> str:
    return route.name


def create(lifespan: Lifespan[FastAPI]) -> FastAPI:
    app = FastAPI(
        title="Blocked tasks",
        version=version("airflow-blocked"),
        openapi_url=None,
        lifespan=lifespan,
        dependencies=[Depends(_logged_in)],
        generate_unique_id_function=_operation_id,
        redirect_slashes=False,
    )
    api = APIRouter(prefix="/api", responses=errors.RESPONSES)
    api.include_router(reading.router)
    api.include_router(acting.router)
    api.add_api_route("/openapi.json", _openapi, include_in_schema=False)
    app.include_router(api)
    app.include_router(pages.router, include_in_schema=False)
    app.include_router(assets.router, include_in_schema=False)
    app.add_middleware(Safeguards)
    errors.install(app)
    return app
