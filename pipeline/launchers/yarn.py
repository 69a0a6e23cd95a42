"""Runs a launch as one YARN service, through the ResourceManager's REST interface."""

import base64
import contextlib
import getpass
import os
import re
import shlex
from typing import Any

import requests

from ...components.core.runtime import cluster
from ...components.core.runtime.errors import InputError, PhotomillError
from ...components.core.store import locations, storage
from .remote import Absent, Launch, Seen
from .settings import YarnSettings

# YARN reports no exit status, and moves the logs away when an application ends. So a container prints its status
# and then waits to be removed, or for this long if its launcher is gone.
_STATUS, _LINGER_SECONDS = "photomill exit status", 600
_LOG = "stdout.txt"


class YarnService:
    def __init__(self, launch: Launch, settings: YarnSettings) -> None:
        self.launch, self.settings, self.address = launch, settings, str(settings.address).rstrip("/")
        self.service = f"{self.address}/app/v1/services/{launch.name}"
        self.session = requests.Session()
        self.session.params = {"user.name": _user()}
        self.nodes: dict[str, str] = {}

    def start(self) -> None:
        if self.settings.environment and not storage.exists(self.settings.environment):
            raise InputError(f"launch.yarn.environment: {self.settings.environment} does not exist.")
        try:
            self._call("POST", locations.parent(self.service), json=service_of(self.launch, self.settings))
        except Absent:
            raise InputError(f"{self.address} has no services API. See yarn.webapp.api-service.enable.") from None

    def look(self) -> dict[int, Seen]:
        try:
            service = self._call("GET", self.service).json()
        except Absent:
            service = {}
        if "id" not in service:
            return {0: Seen(status=1, note="Its service was deleted.")}
        application = f"{self.address}/ws/v1/cluster/apps/{service['id']}"
        members = {}
        for component in service.get("components", ()):
            for container in component["containers"]:
                task = int(container["component_instance_name"].rpartition("-")[2])
                members[self.launch.roles.index(component["name"]) + task] = self._seen(container, application)
        if len(members) < len(self.launch.roles):
            report = self._call("GET", application).json()["app"]
            absent = min(set(range(len(self.launch.roles))) - set(members))
            if report["state"] in ("FINISHED", "FAILED", "KILLED"):
                return {0: Seen(status=1, note=f"YARN ended {report['id']}. {report['diagnostics']}")}
            wanted = f"a container for {self.launch.roles[absent]} in {report['id']}"
            members[absent] = Seen(note=wanted if report["elapsedTime"] > 30_000 else "")
        return members

    def remove(self) -> None:
        with contextlib.suppress(Absent):
            self._call("DELETE", self.service)

    def _seen(self, container: dict[str, Any], application: str) -> Seen:
        text, name, has_ended = "", container["id"], container["state"] in ("FAILED", "STOPPED", "SUCCEEDED")
        # A container that is starting has no log yet, and one that has ended may have lost its node.
        with contextlib.suppress(PhotomillError if has_ended else Absent):
            text = self._log(name, application)
        if ending := re.search(rf"{_STATUS} (\d+)\n", text):
            return Seen(text[: ending.start()], int(ending[1]))
        if has_ended:
            return Seen(text, 1, f"YARN ended {name}, as it does to preempt one or when one outgrows its memory.")
        return Seen(text)

    def _log(self, container: str, application: str) -> str:
        if container not in self.nodes:
            attempt = self._call("GET", f"{application}/appattempts").json()["appAttempts"]["appAttempt"][-1]
            found = self._call("GET", f"{application}/appattempts/{attempt['appAttemptId']}/containers/{container}")
            self.nodes[container] = found.json()["nodeHttpAddress"]
        page = self._call("GET", f"{self.nodes[container]}/ws/v1/node/containers/{container}/logs/{_LOG}", "text/plain")
        # The NodeManager puts a header and a footer around the file.
        header = re.search(rb"LogLength:(\d+)\nLogContents:\n", page.content)
        return page.content[header.end() :][: int(header[1])].decode(errors="replace") if header else ""

    def _call(self, verb: str, url: str, accept: str = "application/json", **options: Any) -> requests.Response:
        try:
            response = self.session.request(verb, url, headers={"Accept": accept}, timeout=300, **options)
        except requests.RequestException as error:
            raise PhotomillError(f"Cannot reach YARN at {url} ({type(error).__name__}).") from None
        if response.ok:
            return response
        is_json = "json" in response.headers.get("Content-Type", "")
        reason = str(response.json().get("diagnostics") or response.text) if is_json else response.reason
        if response.status_code == 404 or (verb == "DELETE" and "doesn't exist" in reason):
            raise Absent(reason)
        raise (InputError if response.status_code < 500 else PhotomillError)(f"YARN refuses: {reason}")


def service_of(launch: Launch, settings: YarnSettings) -> dict[str, Any]:
    archive = {"type": "ARCHIVE", "src_file": settings.environment, "dest_file": "environment", "visibility": "PRIVATE"}
    components = []
    for role, resources in launch.resources.items():
        # YARN would rewrite ${NAME} and {{NAME}} in a user's text, and hand it to a shell unquoted.
        script = base64.b64encode(_script(launch, role, settings).encode()).decode()
        gpus = {"additional": {"yarn.io/gpu": {"value": resources.gpus, "unit": ""}}} if resources.gpus else {}
        on_label = {"type": "AFFINITY", "scope": "NODE", "node_partitions": [resources.node_label]}
        component = {
            "name": role,
            "number_of_containers": launch.roles.count(role),
            "resource": {"cpus": resources.cores, "memory": str(resources.memory_mb), **gpus},
            "launch_command": f"echo {script} | base64 -d > photomill.sh; bash photomill.sh ${{COMPONENT_ID}}",
            "restart_policy": "NEVER",
            "configuration": {"files": [archive] if settings.environment else []},
        }
        placement = {"placement_policy": {"constraints": [on_label]}} if resources.node_label else {}
        components.append(component | placement)
    return {
        "name": launch.name,
        "version": launch.attempt,
        "queue": settings.queue,
        "components": components,
        "configuration": {"properties": {"yarn.service.default-readiness-check.enabled": "false"}},
    }


def _script(launch: Launch, role: str, settings: YarnSettings) -> str:
    variables = launch.environment(role) | {"HADOOP_USER_NAME": _user()}
    assignments = shlex.join(f"{name}={value}" for name, value in variables.items())
    place = f'export {cluster.RANK}=$(({launch.roles.index(role)} + $1)) {cluster.HOST}="$NM_HOST"'
    return f"""exec 2>&1
{place if len(launch.roles) > 1 else ""}
export HOME="$PWD" PATH="$PWD/environment/bin:$PATH" {assignments}
(
set -e
eval {shlex.quote(settings.startup)}
exec python -P -m photomill.pipeline {shlex.join(launch.arguments)}
)
echo "{_STATUS} $?"
sleep {_LINGER_SECONDS}
"""


def _user() -> str:
    return os.environ.get("HADOOP_USER_NAME") or getpass.getuser()
