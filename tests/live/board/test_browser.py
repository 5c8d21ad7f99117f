import re

import pytest

from harness.service import Answer

pytestmark = pytest.mark.tools


def test_someone_on_call_finds_a_blocked_task_reads_why_resumes_it_and_sees_it_succeed(
    airflow, start, service
):
    from playwright.sync_api import expect

    from harness import browser

    expect.set_options(timeout=browser.PATIENCE_MS)
    run = start("board_work", message="<img src=x> has not come.")
    run.wait_parked()
    with browser.chromium() as chromium:
        page, errors = browser.log_in(chromium, f"{airflow.stack.url}/plugin/blocked"), []
        page.on("console", lambda line: line.type == "error" and errors.append((line.text, line.location)))
        page.on("pageerror", errors.append)
        ours = (airflow.stack.url, "blob:")
        page.on("request", lambda request: request.url.startswith(ours) or errors.append(request.url))
        board = browser.frame(page)

        board.get_by_role("searchbox").fill(run.run_id)
        board.get_by_role("searchbox").press("Enter")
        expect(page).to_have_url(re.compile(rf"/team/airflow/plugin/blocked/.*\?search={run.run_id}$"))
        page.reload()
        row = board.locator("tbody tr")
        expect(row).to_have_count(1)
        for words in ("Missing input", "<img src=x> has not come.", "1 task", "left", "Goes on when"):
            expect(row).to_contain_text(words)

        page.emulate_media(color_scheme="dark")
        expect(board.locator("html")).to_have_attribute("data-theme", "dark")

        # A refresh shows what has changed, and leaves the keyboard where it was.
        cause = row.get_by_role("link", name="board_work.load")
        cause.focus()
        airflow.cli("ack", *run.ids, "load")
        expect(row).to_contain_text("Taken on by")
        expect(cause).to_be_focused()
        page.keyboard.press("Enter")

        board.get_by_role("button", name="Fail: load").click()
        expect(board.get_by_role("dialog")).to_contain_text("Fail this task?")
        page.keyboard.press("Escape")
        board.get_by_role("link", name=run.run_id).click()
        expect(page).to_have_url(f"{airflow.stack.url}/dags/board_work/runs/{run.run_id}/plugin/blocked-run")
        expect(board.locator(".graph")).to_contain_text("Behind load")

        board.get_by_role("button", name="Raise").click()
        board.get_by_role("spinbutton").fill("3")
        page.keyboard.press("Enter")
        expect(board.locator(".budgets")).to_contain_text("0 of 5")

        service.script("/input", Answer(body="there"))
        board.get_by_role("button", name="Resume").click()
        expect(board.locator("#toast")).to_have_text("Resumed 1 task.")
        assert run.wait() == "success"
        expect(board.locator(".heading")).to_contain_text("2 succeeded")
        board.locator(".graph a").first.click()
        expect(board.locator(".history")).to_contain_text("Blocked missing_input")
        assert errors == []
