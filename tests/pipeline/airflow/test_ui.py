"""`photomill airflow`, used through a real browser."""

import json
import re
import signal
import stat
from urllib.parse import quote

import psutil
import pytest
import yaml
from playwright.sync_api import expect

from tests import chain
from tests.pictures import write_classes


@pytest.fixture
def server(tmp_path, tiny):
    for seed in range(3):
        write_classes(tmp_path / f"in/2026-03-0{seed + 1}", 40, seed=seed)
    port, words = chain.free_port(), chain.arguments(tmp_path / "in/{date}", tmp_path / "work", *tiny)
    process = chain.start("airflow", *words, "--port", port, "--home", tmp_path / "home")
    try:
        greeting = process.stdout.readline() + process.stdout.readline()
        assert f"http://127.0.0.1:{port}/" in greeting, process.communicate()
        yield process, f"http://127.0.0.1:{port}", re.search(r"password (\S+)", greeting)[1]
    finally:
        process.kill()
        process.communicate()


def test_log_in_trigger_backfill_and_read_the_report(server, page, tmp_path):
    process, url, password = server
    family = psutil.Process(process.pid).children(recursive=True)
    listening = {
        link.laddr.ip
        for child in family
        if chain.is_alive(child)
        for link in child.net_connections()
        if link.status == "LISTEN"
    }
    assert listening == {"127.0.0.1"}
    assert stat.S_IMODE((tmp_path / "home/passwords.json").stat().st_mode) == 0o600

    def runs(count):
        found = page.request.get(f"{url}/api/v2/dags/photomill/dagRuns").json()["dag_runs"]
        assert "failed" not in [run["state"] for run in found]
        return len(found) == count and all(run["state"] == "success" for run in found) and found

    page.goto(f"{url}/dags/photomill")
    page.fill("input[name=username]", "admin")
    page.fill("input[name=password]", password)
    page.click("button[type=submit]")
    page.get_by_test_id("trigger-dag-button").wait_for()
    (scheduled,) = chain.wait_for(lambda: runs(1), 600, 3)
    assert scheduled["run_type"] == "scheduled"

    page.goto(f"{url}/dags/photomill")
    page.get_by_test_id("trigger-dag-button").click()
    page.fill("input[name=element_epochs]", "50")
    page.get_by_test_id("trigger-dag-submit").click()
    chain.wait_for(lambda: runs(2), 600, 3)

    page.goto(f"{url}/dags/photomill")
    page.get_by_test_id("trigger-dag-button").click()
    page.get_by_role("dialog").get_by_text("Backfill", exact=True).click()
    for day in ("2026/03/01", "2026/03/03"):
        page.get_by_role("dialog").get_by_text("Select date and time").first.click()
        page.locator("input[placeholder='YYYY/MM/DD']:visible").fill(day)
        page.get_by_text("Date Range").click()
        expect(page.locator("input[placeholder='YYYY/MM/DD']:visible")).to_have_count(0, timeout=60_000)
    expect(page.get_by_text("3 runs will be triggered")).to_be_visible(timeout=60_000)
    page.get_by_role("button", name="Run Backfill").click()
    backfills = [run for run in chain.wait_for(lambda: runs(5), 800, 3) if run["run_type"] == "backfill"]

    records = [json.loads(file.read_text()) for file in tmp_path.glob("work/runs/*backfill*/run.json")]
    assert sorted((record["day"], record["result"]["images"]["accepted"]) for record in records) == [
        ("2026-03-01", 120),
        ("2026-03-02", 240),
        ("2026-03-03", 360),
    ]
    events = page.request.get(f"{url}/api/v2/assets/events").json()["asset_events"]
    assert sorted(event["extra"]["version"] for event in events) == chain.versions(tmp_path / "work")

    def clear(*tasks):
        """Those of the scheduled run. Gives the state in which it ends."""
        cleared = {"dag_run_id": scheduled["dag_run_id"], "task_ids": tasks, "only_failed": False, "dry_run": False}
        assert page.request.post(f"{url}/api/v2/dags/photomill/clearTaskInstances", data=cleared).ok
        address = f"{url}/api/v2/dags/photomill/dagRuns/{quote(scheduled['dag_run_id'], safe='')}"
        return chain.wait_for(lambda: {page.request.get(address).json()["state"]} & {"success", "failed"}, 300, 1).pop()

    def verdicts():
        return {file.parent.name: file.read_text() for file in tmp_path.glob("work/runs/*/verdict.json")}

    # History stays as it happened, whatever has been served or configured since.
    chain.cli("promote", min(record["id"] for record in records), "--workdir", tmp_path / "work")
    before, versions = verdicts(), chain.versions(tmp_path / "work")
    assert clear("publish") == "success"
    (config,) = tmp_path.glob("home/dags/*.yaml")
    config.write_text(yaml.safe_dump(yaml.safe_load(config.read_text()) | {"split": {"test": 20}}))
    assert clear("publish") == "failed"
    assert clear("convert", "split") == "failed"
    assert (verdicts(), chain.versions(tmp_path / "work")) == (before, versions)
    assert page.request.get(f"{url}/api/v2/assets/events").json()["asset_events"] == events
    tries = [json.loads(file.read_text()) for file in tmp_path.glob("work/runs/*scheduled*/run.json")]
    assert sorted((record["settings"]["split"]["test"], [*record["steps"]][-1]) for record in tries) == [
        (10, "publish"),
        (20, "split"),
    ]

    run_id = quote(sorted(run["dag_run_id"] for run in backfills)[1], safe="")
    page.goto(f"{url}/dags/photomill/runs/{run_id}")
    page.get_by_role("link", name="Report").click()
    report = page.frame_locator("iframe")
    expect(report.locator("h1")).to_contain_text("has newer photos", timeout=60_000)
    expect(report.get_by_text("Class mix")).to_be_attached()

    page.context.clear_cookies()
    assert page.request.get(f"{url}/photomill/report/photomill/{run_id}").status == 401

    family = psutil.Process(process.pid).children(recursive=True)
    process.send_signal(signal.SIGINT)
    assert process.wait(60) == 0
    assert chain.wait_for(lambda: not any(map(chain.is_alive, family)), 30)
