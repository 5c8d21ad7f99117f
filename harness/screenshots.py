"""``make screenshots``: the pictures in ``docs/images``, from the example Dags on a real Airflow."""

from __future__ import annotations

import argparse
import io
import shutil
import tempfile
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

from PIL import Image
from playwright.sync_api import Page

from airflow_blocked.core.links import Links
from harness import browser
from harness.client import Client, Run
from harness.stack import Stack, environment
from harness.vendor import CONN_ID, Vendor
from harness.waiting import until

ROOT = Path(__file__).parent.parent
EXAMPLES = ("dags/vendor_outage.py", "dags/refund_approval.py", "harness/dags/busy_night.py")
#: The views that the documents show.
PUBLISHED = {"board-light", "board-dark", "run-light", "task-light", "dependencies-light"}


def causes(airflow: Client) -> list[dict[str, Any]]:
    return list(airflow.http.get("/blocked/api/causes").raise_for_status().json()["causes"])


def make_trouble(airflow: Client, vendor: Vendor) -> Run:
    airflow.connect(CONN_ID, vendor.port)
    revenue = airflow.trigger("nightly_revenue")
    airflow.trigger("payouts")
    refunds = airflow.trigger("refund_approval")
    refunds.wait_for("refund[0]", "success")
    refunds.wait_for("refund[1]", "awaiting_input")
    vendor.is_up = False
    airflow.trigger("vendor_outage").wait_parked(12)
    until(lambda: "effect" in [cause["kind"] for cause in causes(airflow)], "the effect in doubt")
    until(lambda: airflow.http.get("/blocked/api/causes").json()["overdue"], "an SLA to run out", every=2)
    return revenue


def views(airflow: Client, run: Run) -> dict[str, str]:
    links, by_kind = Links(airflow.stack.url), {cause["kind"]: cause["id"] for cause in causes(airflow)}
    return {
        "board": links.board(),
        "outage": links.cause(by_kind["dependency"]),
        "approval": links.cause(by_kind["question"]),
        "dependencies": links.board("/dependencies"),
        "effects": links.board("/effects"),
        "no-match": links.board("/?search=nothing"),
        "dag": links.dag(run.dag_id),
        "run": links.run(*run.ids),
        "task": links.task(*run.ids, "invoices", -1),
        "task-behind": links.task(*run.ids, "join", -1),
    }


def shoot(page: Page, path: Path, width: int, height: int) -> None:
    page.set_viewport_size({"width": width, "height": height})
    shots = [b""]

    def is_still() -> bool:  # Airflow's pages poll, so the network is never idle.
        shots.append(page.screenshot(animations="disabled"))
        return shots[-1] == shots[-2]

    until(is_still, "the page to hold still")
    picture = Image.open(io.BytesIO(shots[-1])).convert("RGB")
    picture.quantize(256, Image.Quantize.FASTOCTREE, dither=Image.Dither.NONE).save(path, optimize=True)


def take(airflow: Client, addresses: dict[str, str], folder: Path, *, everything: bool) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    with browser.chromium() as chromium:
        page = browser.log_in(chromium, airflow.stack.url)
        for name, address in addresses.items():
            is_tab = "/plugin/blocked-" in address
            themes = [theme for theme in ("light", "dark") if everything or f"{name}-{theme}" in PUBLISHED]
            if themes:
                page.goto(address)
            for theme in themes:
                page.emulate_media(color_scheme="dark" if theme == "dark" else "light")
                browser.frame(page).locator(f"html[data-theme={theme}] main").wait_for()
                shoot(page, folder / f"{name}-{theme}.png", *((1560, 1000) if is_tab else (1440, 800)))
            if everything:
                # Airflow's own Dag pages do not fit a phone.
                shoot(page, folder / f"{name}-narrow.png", 900 if is_tab else 430, 1100)
                page.set_viewport_size({"width": 1440, "height": 720})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--all", type=Path, metavar="FOLDER", help="every view, theme and width, to review")
    args = parser.parse_args()
    with ExitStack() as cleanup:
        home = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="blocked-screenshots-")))
        (home / "dags").mkdir()
        for example in EXAMPLES:
            shutil.copy(ROOT / example, home / "dags")
        stack = Stack({**environment(home, home / "dags"), "AIRFLOW__CORE__PARALLELISM": "3"})
        cleanup.callback(stack.stop, kill=True)
        stack.migrate()
        stack.start()
        airflow = Client(stack)
        run = make_trouble(airflow, cleanup.enter_context(closing(Vendor())))
        take(airflow, views(airflow, run), args.all or ROOT / "docs" / "images", everything=bool(args.all))


if __name__ == "__main__":
    main()
