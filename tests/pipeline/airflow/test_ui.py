"""`photomill airflow`, used through a real browser in New York.

The tests share one server and run in order, as the days of one project do.
"""

import json
import shutil
import signal
import stat
from urllib.parse import quote

import psutil
import pytest
import requests
from playwright.sync_api import expect

from tests import chain
from tests.pictures import scene, write_classes
from tests.pipeline.airflow.servers import local_airflow, with_teams

SERVING = "photomill_serving"
REASON = "--by=eve <b>the *new* camera</b> {{ 1 + 1 }}"
WITH_ALERTS = """
from pathlib import Path
from photomill.pipeline.airflow.dag import build_dags

def alert(kind):
    def write(context):
        with open(Path(__file__).parents[2] / "alerts", "a") as file:
            print(kind, context["run_id"], context.get("exception"), file=file)
    return write

build_dags(Path(__file__).parent, default_args={"on_failure_callback": alert("task")}, on_failure_callback=alert("dag"))
"""
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("project")


@pytest.fixture(scope="module")
def airflow(folder, tiny):
    for seed in range(3):
        write_classes(folder / f"in/2026-03-0{seed + 1}", 40, seed=seed)
    with local_airflow(folder / "home", *chain.arguments(folder / "in/{date}", folder / "work", *tiny)) as airflow:
        (folder / "alerts").touch()
        (airflow.home / "dags/photomill_dags.py").write_text(WITH_ALERTS)
        yield airflow


@pytest.fixture(scope="module")
def scheduled(airflow):
    (run,) = chain.wait_for(airflow.runs, 120, 1)
    return airflow.ended(run["dag_run_id"])


@pytest.fixture(scope="module")
def held(airflow, scheduled, folder):
    """The run for a day on which a few photos are too hard for a gate that wants every one right."""
    day = write_classes(folder / "in/2026-03-04", 40, seed=3)
    for number in range(3):
        (day / f"red/odd-{number}.jpg").write_bytes(scene([9, number], colour="blue"))
    (day / "red/cut short.jpg").write_bytes(b"\xff\xd8\xff")
    with airflow.configured(gate={"min_accuracy": 1.0}):
        run = airflow.call("POST", "dags/photomill/dagRuns", logical_date=None)
        run = airflow.ended(run["dag_run_id"])
    chain.wait_for(airflow.questions, 120, 1)
    return run


def log_in(page, airflow, path="dags/photomill"):
    page.goto(f"{airflow.url}/{path}")
    page.fill("input[name=username]", "admin")
    page.fill("input[name=password]", airflow.password)
    page.click("button[type=submit]")
    page.get_by_role("navigation").first.wait_for()


def page_of(run):
    return f"dags/photomill/runs/{quote(run['dag_run_id'], safe='')}"


def address_of(run, kind="report"):
    return f"photomill/{kind}/photomill/{quote(run['dag_run_id'], safe='')}"


def tab_of(page):
    return page.frame_locator("iframe")


def report_of(page):
    return tab_of(page).frame_locator("iframe")


def versions(folder):
    return json.loads(chain.cli("versions", "--workdir", folder / "work", "--json").stdout)


def test_it_is_healthy_and_private(airflow, folder):
    assert {service["status"] for service in airflow.call("GET", "monitor/health").values()} == {"healthy"}
    family = filter(chain.is_alive, psutil.Process(airflow.process.pid).children(recursive=True))
    links = [link for child in family for link in child.net_connections()]
    assert {link.laddr.ip for link in links if link.status == "LISTEN"} == {"127.0.0.1"}
    assert stat.S_IMODE((folder / "home/passwords.json").stat().st_mode) == 0o600
    second = chain.cli("airflow", "--home", folder / "home", "--port", chain.free_port(), cwd=folder, code=2)
    assert "Another Airflow is running" in second.stderr


def test_the_report_appears_in_a_tab_that_is_left_open(airflow, page):
    (run,) = chain.wait_for(airflow.runs, 120, 1)
    log_in(page, airflow, address_of(run))
    expect(report_of(page).locator("h1")).to_have_text("Published as version 1", timeout=300_000)
    assert page.url == f"{airflow.url}/{page_of(run)}/plugin/photomill-report"
    assert requests.get(f"{airflow.url}/{address_of(run)}").status_code == 401


def test_a_backfill_runs_and_lists_the_days_that_were_picked(airflow, scheduled, page, folder):
    log_in(page, airflow)
    page.get_by_test_id("trigger-dag-button").click()
    dialog = page.get_by_role("dialog")
    dialog.get_by_text("Backfill", exact=True).click()
    for day in ("2026/03/01", "2026/03/02"):
        dialog.get_by_text("Select date and time").first.click()
        page.locator("input[placeholder='YYYY/MM/DD']:visible").fill(day)
        page.get_by_text("Date Range", exact=True).click()
        expect(page.locator("input[placeholder='YYYY/MM/DD']:visible")).to_have_count(0)
    expect(page.get_by_text("2 runs will be triggered")).to_be_visible()
    expect(dialog.get_by_text("A backfill ignores this unless").first).to_be_visible()
    page.get_by_role("button", name="Run Backfill").click()
    chain.wait_for(lambda: len(airflow.runs()) == 3, 60, 1)

    for day, photos in (("2026-03-01", 120), ("2026-03-02", 240)):
        run = airflow.ended(f"backfill__{day}T10:00:00+00:00")
        assert run["state"] == "success"
        assert f"has newer photos. Photos up to {day}, with the settings of the config." in run["note"]
        (record,) = (json.loads(file.read_text()) for file in folder.glob(f"work/runs/*backfill__{day}*/run.json"))
        assert (record["day"], record["result"]["images"]["accepted"]) == (day, photos)
        page.goto(f"{airflow.url}/dags/photomill/runs")
        expect(page.get_by_role("row").filter(has_text=run["dag_run_id"])).to_contain_text(f"{day} 05:00:00")
    assert ([event["version"] for event in airflow.events()], airflow.runs(SERVING)) == ([1], [])


def test_a_hold_fails_its_run_fires_the_alerts_and_asks(airflow, held, page, folder):
    assert held["state"] == "failed"
    assert "Held back by the gate" in held["note"]
    chain.wait_for(lambda: "dag " in (folder / "alerts").read_text(), 120, 1)
    of_task, of_dag = (folder / "alerts").read_text().splitlines()
    assert of_task.startswith(f"task {held['dag_run_id']} Held back by the gate.")
    assert of_dag.startswith(f"dag {held['dag_run_id']}")
    (question,) = airflow.questions()
    assert question["subject"] == "Promote the model for 2026-03-04?"
    assert "Served now: version 1" in question["body"]
    assert len(airflow.events()) == 1

    log_in(page, airflow, f"{page_of(held)}/plugin/photomill-report")
    expect(report_of(page).locator("h1")).to_contain_text("Held back")
    with page.expect_download() as download:
        tab_of(page).get_by_text("Download the list").click()
    assert "cut short.jpg,red," in download.value.path().read_text()


def test_a_user_without_rights_to_the_dag_gets_neither_its_report_nor_its_approvals(airflow, held, tmp_path):
    run = f"api/v2/dags/{SERVING}/dagRuns/{quote('hold__' + held['dag_run_id'], safe='')}"
    question, every_question = f"{run}/taskInstances/decide/-1/hitlDetails", "dags/~/dagRuns/~/hitlDetails"
    with with_teams(airflow, tmp_path) as users:

        def statuses(user):
            pages = [address_of(held, kind) for kind in ("report", "stamp", "rejected")]
            answers = [users[user].send("GET", path) for path in (*pages, question)]
            answers.append(
                users[user].send("PATCH", question, chosen_options=["Promote"], params_input={"reason": "a"})
            )
            answers.append(users[user].send("POST", f"api/v2/dags/{SERVING}/dagRuns", logical_date=None))
            return [answer.status_code for answer in answers]

        assert statuses("stranger") == [403] * 6
        assert "no right to see" in users["stranger"].send("GET", address_of(held)).text
        assert users["stranger"].call("GET", every_question)["hitl_details"] == []
        assert statuses("viewer") == [200, 200, 200, 200, 403, 403]
        assert len(users["member"].call("GET", every_question)["hitl_details"]) == 1
        assert statuses("member") == [200] * 6


def test_the_link_in_the_note_leads_to_promoting_it(airflow, held, page, folder):
    log_in(page, airflow, page_of(held))
    with page.expect_popup() as question:
        page.get_by_role("link", name="Promote it, or keep it back").click()
    question.value.fill("input[name=element_reason]", REASON)
    question.value.get_by_role("button", name="Promote", exact=True).click()
    decided = airflow.ended(f"hold__{held['dag_run_id']}", SERVING)
    assert decided["state"] == "success"
    served = versions(folder)[-1]
    assert (served["version"], served["action"], served["by"], served["reason"]) == (2, "forced", "admin", REASON)
    assert [(event["version"], event.get("reason")) for event in airflow.events()] == [(1, None), (2, REASON)]

    page.goto(f"{airflow.url}/{page_of(held)}/plugin/photomill-report")
    expect(page.get_by_text(f"Promoted, as version 2. By admin: {REASON}")).to_be_visible()
    expect(report_of(page).locator("h1")).to_have_text("Promoted as version 2")


def test_rolling_back_from_the_form(airflow, page, folder):
    log_in(page, airflow)
    page.get_by_role("link", name="Promote or roll back").click()
    page.get_by_role("link", name="photomill serving").wait_for()
    page.get_by_test_id("trigger-dag-button").click()
    page.fill("input[name=element_reason]", "customers complain")
    page.get_by_test_id("trigger-dag-submit").click()
    (run,) = chain.wait_for(lambda: [run for run in airflow.runs(SERVING) if run["run_type"] == "manual"], 60, 1)
    assert "**Rolled back**, as version 3." in airflow.ended(run["dag_run_id"], SERVING)["note"]
    first, _, served = versions(folder)
    assert (served["run"], served["by"], served["reason"]) == (first["run"], "admin", "customers complain")
    assert [event["version"] for event in airflow.events()] == [1, 2, 3]


def test_an_answer_about_another_served_model_is_asked_for_again(airflow, held, folder):
    def answer(option):
        (question,) = airflow.questions()
        path = f"dags/{SERVING}/dagRuns/unsure/taskInstances/decide/-1/hitlDetails"
        airflow.call("PATCH", path, chosen_options=[option], params_input={"reason": "why not"})
        return question["body"]

    airflow.trigger(SERVING, "unsure", action="Roll back")
    chain.wait_for(airflow.questions, 120, 1)
    chain.cli("promote", held["dag_run_id"], "--workdir", folder / "work", "--by", "cron")
    assert "Served now: version 3" in answer("Roll back")
    chain.wait_for(airflow.questions, 120, 1)
    assert "changed while the question waited" in answer("Change nothing")
    assert "was not changed. By admin: why not" in airflow.ended("unsure", SERVING)["note"]
    # The version from the command line is announced too.
    assert [(event["version"], event.get("by")) for event in airflow.events()][2:] == [(3, "admin"), (4, "cron")]


def test_clearing_leaves_history_as_it_happened(airflow, scheduled, folder):
    def history():
        verdicts = {file.parent.name: file.read_text() for file in folder.glob("work/runs/*/verdict.json")}
        return verdicts, chain.versions(folder / "work"), airflow.events()

    run_id, before = scheduled["dag_run_id"], history()
    airflow.call("PATCH", f"dags/photomill/dagRuns/{quote(run_id, safe='')}", note="Seen by Ada.")
    airflow.clear(run_id, "publish")
    run = airflow.ended(run_id)
    assert run["state"] == "success"
    assert run["note"].startswith("Photomill: Published as version 1.")
    assert run["note"].endswith("\n\nSeen by Ada.")
    with airflow.configured(split={"test": 20}):
        airflow.clear(run_id, "publish")
        assert "clear the convert task" in airflow.ended(run_id)["note"]
    assert history() == before


def test_a_failed_run_says_why_and_clearing_it_takes_in_the_mended_photos(airflow, page, folder):
    upload = write_classes(folder / "upload/2026-03-01", 40, ["red"])
    for number in range(20):
        (upload / f"red/<i>{number}.jpg").write_bytes(b"\xff\xd8\xff")
    with airflow.configured(images=f"{folder}/upload/{{date}}"):
        airflow.trigger("photomill", "upload")
        run = airflow.ended("upload")
        # Dark by Airflow's own switch, in a browser that has no preference forced on it.
        page.emulate_media(color_scheme="null")
        page.add_init_script("if (window === top) localStorage.setItem('theme', 'dark')")
        log_in(page, airflow, f"{page_of(run)}/plugin/photomill-report")
        expect(tab_of(page).locator("h1")).to_have_text("convert failed")
        expect(tab_of(page).get_by_role("cell", name="<i>7.jpg")).to_be_visible()
        expect(tab_of(page).locator("body")).to_have_css("background-color", "rgb(18, 22, 28)")

        for file in upload.glob("red/<i>*"):
            file.unlink()
        airflow.clear("upload", "convert", include_downstream=True)
        expect(tab_of(page).locator("h1")).to_have_text("split failed")
        expect(tab_of(page).get_by_text("only one class")).to_be_visible()
        page.goto(f"{airflow.url}/{page_of(run)}/tasks/split")
        expect(page.get_by_text("only one class").last).to_be_visible()
        expect(page.get_by_text("AirflowFailException")).to_have_count(0)

        shutil.copytree(folder / "in/2026-03-01/blue", upload / "blue")
        airflow.ended("upload")
        airflow.clear("upload", "split")
        airflow.ended("upload")
    split = airflow.call("GET", "dags/photomill/dagRuns/upload/taskInstances/split/xcomEntries/return_value")
    assert split["value"]["images"]["accepted"] == 80


def test_ctrl_c_stops_everything_and_other_photos_start_with_no_history(airflow, photos, tiny, folder):
    family = psutil.Process(airflow.process.pid).children(recursive=True)
    airflow.process.send_signal(signal.SIGINT)
    assert airflow.process.wait(60) == 0
    assert chain.wait_for(lambda: not any(map(chain.is_alive, family)), 30)
    with local_airflow(airflow.home, *chain.arguments(photos, folder / "other", *tiny)) as other:
        (run,) = chain.wait_for(other.runs, 120, 1)
        assert (run["end_date"], other.events()) == (None, [])
