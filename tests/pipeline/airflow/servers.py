"""Airflow's servers as the tests use them."""

import contextlib
import json
import re
import sqlite3
import sys
from urllib.parse import quote

import requests
import yaml

from photomill.pipeline.airflow.local_home import Home
from tests import chain
from tests.engines.tools import server


class Api:
    """One user's access to an API server."""

    def __init__(self, url, user, password):
        self.url, self.password, self.session = url, password, requests.Session()
        login = self.session.post(f"{url}/auth/token", json={"username": user, "password": password})
        self.session.headers["Authorization"] = f"Bearer {login.json()['access_token']}"

    def send(self, method, path, **body):
        return self.session.request(method, f"{self.url}/{path}", json=body or None)

    def call(self, method, path, **body):
        answer = self.send(method, f"api/v2/{path}", **body)
        assert answer.ok, answer.text
        return answer.json()

    def runs(self, dag="photomill"):
        return self.call("GET", f"dags/{dag}/dagRuns")["dag_runs"]

    def trigger(self, dag, run_id, **conf):
        self.call("POST", f"dags/{dag}/dagRuns", dag_run_id=run_id, logical_date=None, conf=conf)

    def clear(self, run_id, *tasks, dag="photomill", **options):
        cleared = {"dag_run_id": run_id, "task_ids": tasks, "only_failed": False, "dry_run": False}
        self.call("POST", f"dags/{dag}/clearTaskInstances", **cleared, **options)

    def ended(self, run_id, dag="photomill"):
        def run():
            found = self.call("GET", f"dags/{dag}/dagRuns/{quote(run_id, safe='')}")
            return found["state"] in ("success", "failed") and found

        return chain.wait_for(run, 300, 1)

    def questions(self):
        path = "dags/~/dagRuns/~/hitlDetails?response_received=false&state=awaiting_input"
        return self.call("GET", path)["hitl_details"]

    def events(self):
        return [event["extra"] for event in self.call("GET", "assets/events?order_by=timestamp")["asset_events"]]


class LocalAirflow(Api):
    """`photomill airflow`, with its admin logged in."""

    def __init__(self, process, home):
        self.process, self.home = process, home
        greeting = process.stdout.readline() + process.stdout.readline()
        assert "Airflow is ready" in greeting, process.communicate()
        super().__init__(re.search(r"http://[^/]+", greeting)[0], "admin", re.search(r"password (\S+)", greeting)[1])

    @contextlib.contextmanager
    def configured(self, **settings):
        file = self.home / "dags/photomill.photomill.yaml"
        before = file.read_text()
        file.write_text(yaml.safe_dump(yaml.safe_load(before) | settings))
        try:
            yield
        finally:
            file.write_text(before)


@contextlib.contextmanager
def local_airflow(home, *words):
    process = chain.start("airflow", *words, "--port", chain.free_port(), "--home", home)
    try:
        yield LocalAirflow(process, home)
    finally:
        process.kill()
        process.communicate()


@contextlib.contextmanager
def with_teams(airflow, folder):
    """A second API server on a copy of the database, in which the DAGs belong to a team. Gives each user's access."""
    (database,) = airflow.home.glob("projects/*/airflow.db")
    with (
        contextlib.closing(sqlite3.connect(database)) as source,
        contextlib.closing(sqlite3.connect(folder / "airflow.db")) as copy,
    ):
        source.backup(copy)
        copy.executescript(
            "insert into team (name) values ('ours'), ('theirs');"
            "insert into dag_bundle_team (dag_bundle_name, team_name) select name, 'ours' from dag_bundle;"
        )
    users, port = {"member": "user:ours", "viewer": "viewer:ours", "stranger": "user:theirs"}, chain.free_port()
    (folder / "passwords.json").write_text(json.dumps(dict.fromkeys(users, "secret")))
    environment = Home(folder, folder, "").environment(port) | {
        "AIRFLOW__CORE__MULTI_TEAM": "True",
        "AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_USERS": ",".join(f"{name}:{rights}" for name, rights in users.items()),
    }
    with server([sys.executable, "-m", "airflow", "api-server"], folder, "api", environment):
        chain.wait_for(lambda: chain.is_listening(port), 120)
        yield {name: Api(f"http://127.0.0.1:{port}", name, "secret") for name in users}
