"""The images and the Compose file, as far as they can be checked without a container engine."""

import contextlib
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path

import pytest
import requests
import yaml

from tests import chain
from tests.engines.tools import program, server

ROOT = Path(__file__).parents[2]
DOCKERFILE = ROOT / "docker/Dockerfile"


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(ROOT / "docker", tmp_path / "docker", ignore=shutil.ignore_patterns(".env"))


def compose(folder, photos):
    command = [program("docker-compose"), "config", "--format=json"]
    return subprocess.run(command, cwd=folder, env={"PHOTOS": str(photos)}, capture_output=True, text=True)


def services(folder, photos):
    subprocess.run([folder / "make-secrets"], check=True, capture_output=True)
    done = compose(folder, photos)
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout)["services"]


def test_the_dockerfile_passes_hadolint():
    done = subprocess.run([Path(sys.executable).with_name("hadolint"), DOCKERFILE], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "")


def test_the_images_follow_the_pinned_versions(folder, photos):
    assert f"beam_python3.13_sdk:{version('apache-beam')} " in DOCKERFILE.read_text()
    release = version("tensorflow").rpartition(".")[0]
    assert services(folder, photos)["serving"]["image"].startswith(f"tensorflow/serving:{release}.")


def test_no_image_runs_as_root():
    stages = re.split(r"^FROM ", DOCKERFILE.read_text(), flags=re.M)[2:]
    assert [stage.partition("\n")[0] for stage in stages[1:]] == [
        f"base AS {name}" for name in ("airflow", "beam-worker", "trainer")
    ]
    assert [re.findall("^USER (.*)", stage, re.M) for stage in stages] == [["1000"], [], [], []]


def test_compose_has_no_default_password_and_listens_on_loopback(folder, photos):
    assert "run docker/make-secrets" in compose(folder, photos).stderr
    found = services(folder, photos)
    assert (folder / ".env").stat().st_mode & 0o077 == 0
    assert services(folder, photos) == found
    assert [port["host_ip"] for service in found.values() for port in service.get("ports", ())] == ["127.0.0.1"] * 3
    served = yaml.safe_load((folder / "photos.photomill.yaml").read_text())["serving_dir"]
    assert f"--model_base_path={served}" in found["serving"]["command"]


@contextlib.contextmanager
def postgres(settings, port):
    programs = subprocess.check_output([program("pg_config"), "--bindir"], text=True).strip()
    # It refuses to run as root.
    as_user = {"user": "nobody"} if os.geteuid() == 0 else {}
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "password").write_text(settings["POSTGRES_PASSWORD"])
        if as_user:
            shutil.chown(folder, **as_user)

        def run(name, *words):
            environment = {"PGPASSWORD": settings["POSTGRES_PASSWORD"], "PGDATA": f"{folder}/data"}
            subprocess.run([f"{programs}/{name}", *words], cwd=folder, env=environment, check=True, **as_user)

        user = f"--username={settings['POSTGRES_USER']}"
        run("initdb", user, "--pwfile=password", "--auth=scram-sha-256", "--encoding=UTF8")
        run("pg_ctl", "start", "--log=log", f"--options=-p {port} -h 127.0.0.1 -k {folder}")
        try:
            run("createdb", user, "--host=127.0.0.1", f"--port={port}", settings["POSTGRES_USER"])
            yield
        finally:
            run("pg_ctl", "stop", "--mode=immediate")


@pytest.mark.slow
def test_the_services_commands_publish_a_model_from_airflow_on_postgresql(folder, photos, tiny, tmp_path):
    found, database, web = services(folder, photos), chain.free_port(), chain.free_port()
    moves = {"@postgres:5432": f"@127.0.0.1:{database}", "api-server:8080": f"127.0.0.1:{web}", "/photos": str(photos)}
    moves |= {"/data": f"{tmp_path}/data", "/opt": str(tmp_path), "/home/photomill": str(tmp_path)}

    def moved(text):
        return re.sub("|".join(moves), lambda match: moves[match[0]], text)

    (tmp_path / "dags").mkdir()
    (tmp_path / "airflow").mkdir()
    shutil.copy(ROOT / "dags/photomill_dags.py", tmp_path / "dags")
    config = moved((folder / "photos.photomill.yaml").read_text()) + "\n".join(tiny).replace("=", ": ")
    (tmp_path / "dags/photos.photomill.yaml").write_text(config)
    of_image = dict(re.findall(r"(AIRFLOW\w+)=(\S+)", DOCKERFILE.read_text()))
    here = {"AIRFLOW__API__HOST": "127.0.0.1", "AIRFLOW__API__PORT": str(web)}
    here["PATH"] = f"{Path(sys.executable).parent}:{os.defpath}"

    def service(name):
        environment = {key: moved(value) for key, value in (of_image | found[name]["environment"]).items()}
        return server([folder / "start-airflow", *found[name]["command"]], tmp_path, name, environment | here)

    def log_in(password):
        return requests.post(f"http://127.0.0.1:{web}/auth/token", json={"username": "admin", "password": password})

    with postgres(found["postgres"]["environment"], database), contextlib.ExitStack() as stack:
        with service("migrate") as migration:
            assert migration.wait() == 0, (tmp_path / "migrate.log").read_text()
        for name in ("api-server", "scheduler", "dag-processor", "triggerer"):
            stack.enter_context(service(name))
        chain.wait_for(lambda: chain.is_listening(web), 120)
        assert log_in("admin").status_code == 401
        password = found["api-server"]["environment"]["ADMIN_PASSWORD"]
        headers = {"Authorization": f"Bearer {log_in(password).json()['access_token']}"}

        def ending():
            runs = requests.get(f"http://127.0.0.1:{web}/api/v2/dags/photos/dagRuns", headers=headers).json()
            return {run["state"] for run in runs.get("dag_runs", ())} & {"success", "failed"}

        assert chain.wait_for(ending, 400, 2) == {"success"}
    assert chain.versions(tmp_path / "data") == [1]
    assert password not in (tmp_path / "api-server.log").read_text()
