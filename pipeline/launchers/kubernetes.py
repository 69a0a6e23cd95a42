"""Runs a launch as one indexed Job."""

import contextlib
import json
import os
import time
from collections.abc import Callable
from typing import Any

import urllib3
from kubernetes import client, config

from ...components.core.runtime import cluster
from ...components.core.runtime.errors import InputError, PhotomillError
from .remote import Absent, Launch, Seen
from .settings import KubernetesSettings

INDEX = "batch.kubernetes.io/job-completion-index"
# The kubelet would go on trying these for ever.
_HOPELESS = ("InvalidImageName", "ErrImageNeverPull", "ImagePullBackOff", "CreateContainerConfigError")
# Only a launcher that was killed leaves a finished Job to this limit.
_KEPT_SECONDS = 3600


class KubernetesJob:
    def __init__(self, launch: Launch, settings: KubernetesSettings) -> None:
        self.launch, self.namespace, self.job, self.uid = launch, settings.namespace, job_of(launch, settings), ""
        self.container = self.job["spec"]["template"]["spec"]["containers"][0]["name"]
        try:
            config.load_kube_config()
        except config.ConfigException as error:
            if "KUBERNETES_SERVICE_HOST" not in os.environ:
                raise InputError(f"No Kubernetes cluster is configured. {error} Set KUBECONFIG.") from None
            config.load_incluster_config()
        self.jobs, self.core = client.BatchV1Api(), client.CoreV1Api()

    def start(self) -> None:
        created = self._call(self.jobs.create_namespaced_job, body=self.job, field_validation="Strict")
        self.uid = json.loads(created)["metadata"]["uid"]

    def look(self) -> dict[int, Seen]:
        # The Job first: if it has failed by now, the pods that are read afterwards show why.
        try:
            conditions = self._read_job()["status"].get("conditions", ())
        except Absent:
            return {0: Seen(status=1, note="Its Job was deleted.")}
        ours = f"batch.kubernetes.io/controller-uid={self.uid}"
        pods = json.loads(self._call(self.core.list_namespaced_pod, label_selector=ours))["items"]
        members = {int(pod["metadata"]["annotations"][INDEX]): self._seen(pod) for pod in pods}
        failed = next((item for item in conditions if item["type"] in ("FailureTarget", "Failed")), None)
        if failed and not any(member.status for member in members.values()):
            members[0] = members.get(0, Seen())._replace(status=1, note="One of its pods was evicted or deleted.")
        elif len(pods) < len(self.launch.roles):
            refusals = f"involvedObject.uid={self.uid},reason=FailedCreate"
            events = json.loads(self._call(self.core.list_namespaced_event, field_selector=refusals))["items"]
            absent = min(set(range(len(self.launch.roles))) - set(members))
            members[absent] = Seen(note=events[0]["message"] if events else "")
        return members

    def remove(self) -> None:
        with contextlib.suppress(Absent):
            self._call(self.jobs.delete_namespaced_job, name=self.launch.name, propagation_policy="Background")
            # A finalizer can keep the name taken for a while.
            for _ in range(60):
                self._read_job()
                time.sleep(1)

    def _read_job(self) -> dict[str, Any]:
        return json.loads(self._call(self.jobs.read_namespaced_job, name=self.launch.name))

    def _seen(self, pod: dict[str, Any]) -> Seen:
        status = pod["status"]
        states = {item["name"]: item["state"] for item in status.get("containerStatuses", ())}
        state = states.get(self.container, {})
        waiting, ended = state.get("waiting", {}), state.get("terminated")
        if waiting.get("reason") in _HOPELESS:
            return Seen(status=1, note=f"{waiting['reason']}: {waiting.get('message', '')}")
        if not (ended or "running" in state):
            if status["phase"] == "Failed":
                return Seen(status=1, note=status.get("message", "An init container has failed."))
            unscheduled = (item for item in status.get("conditions", ()) if item.get("reason") == "Unschedulable")
            return Seen(note=next(unscheduled, {}).get("message", ""))
        text = ""
        try:
            text = self._call(self.core.read_namespaced_pod_log, name=pod["metadata"]["name"], container=self.container)
        except PhotomillError:
            # A pod that fails can lose its log, along with its node.
            if not (ended and ended["exitCode"]):
                raise
        if not ended:
            return Seen(text)
        return Seen(text, ended["exitCode"], ": ".join(filter(None, map(ended.get, ("reason", "message")))))

    def _call(self, method: Callable[..., Any], **arguments: Any) -> str:
        try:
            response = method(namespace=self.namespace, _preload_content=False, _request_timeout=60, **arguments)
            return response.data.decode(errors="replace")
        except client.ApiException as error:
            body = str(error.body)
            message = f"Kubernetes refuses: {json.loads(body)['message'] if body.startswith('{') else error.reason}"
            # Only a request to create has a body, and what it can fail to find is the namespace.
            if error.status in (401, 403, 422) or (error.status in (400, 404) and "body" in arguments):
                raise InputError(message) from None
            raise (Absent if error.status == 404 else PhotomillError)(message) from None
        except urllib3.exceptions.HTTPError as error:
            raise PhotomillError(f"Cannot reach Kubernetes: {error}") from None


def job_of(launch: Launch, settings: KubernetesSettings) -> dict[str, Any]:
    template, given, resources = settings.pod_template, settings.container, launch.resources["chief"]
    variables: list[Any] = [{"name": name, "value": value} for name, value in launch.environment("chief").items()]
    if len(launch.roles) > 1:
        # The members exchange their addresses in the work directory, so they need no Service.
        fields = {cluster.RANK: f"metadata.annotations['{INDEX}']", cluster.HOST: "status.podIP"}
        variables += [{"name": name, "valueFrom": {"fieldRef": {"fieldPath": path}}} for name, path in fields.items()]
    limits = {"memory": f"{resources.memory_mb}Mi"}
    if resources.gpus:
        limits["nvidia.com/gpu"] = str(resources.gpus)
    amounts = given.get("resources", {})
    requests = amounts.get("requests", {}) | limits | {"cpu": str(resources.cores)}
    container = {"name": "photomill", **given} | {
        "image": resources.image or given["image"],
        "command": ["photomill"],
        # Kubernetes would expand $(NAME) in a user's path or pattern.
        "args": [argument.replace("$", "$$") for argument in launch.arguments],
        "env": [*variables, *given.get("env", ())],
        "resources": amounts | {"requests": requests, "limits": amounts.get("limits", {}) | limits},
    }
    spec = {"automountServiceAccountToken": False, **template.get("spec", {}), "restartPolicy": "Never"}
    spec["containers"] = [container, *spec.get("containers", ())[1:]]
    if resources.node_label:
        key, _, value = resources.node_label.partition("=")
        spec["nodeSelector"] = spec.get("nodeSelector", {}) | {key: value}
    labels = template.get("metadata", {}).get("labels", {}) | {"app.kubernetes.io/managed-by": "photomill"}
    return {
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {"name": launch.name, "labels": labels},
        "spec": {
            "completionMode": "Indexed",
            "completions": len(launch.roles),
            "parallelism": len(launch.roles),
            # A group can only restart as a whole, which the launcher sees to.
            "backoffLimit": 0,
            "ttlSecondsAfterFinished": _KEPT_SECONDS,
            "template": template | {"metadata": template.get("metadata", {}) | {"labels": labels}, "spec": spec},
        },
    }
