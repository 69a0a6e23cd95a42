"""Stands in for the kubelet, which needs a container runtime: each pod's own command runs as a local process."""

import contextlib
import http.server
import json
import os
import re
import ssl
import subprocess
import sys
import threading
from pathlib import Path

from kubernetes import client, config

CAPACITY = {"cpu": "32", "memory": "128Gi", "pods": "50", "nvidia.com/gpu": "2"}
MISSING_IMAGE = "missing"


class Node:
    def __init__(self, folder):
        self.folder, self.stopped = folder, threading.Event()
        self.api = client.CoreV1Api(config.new_client_from_config(str(folder / "admin")))
        self.processes, self.pods, self.ended = {}, {}, set()

    def __enter__(self):
        folder = self.folder

        class Logs(http.server.BaseHTTPRequestHandler):
            def do_GET(self):
                self.send_response(200)
                self.end_headers()
                self.wfile.write((folder / f"{self.path.split('/')[3]}.log").read_bytes())

            def log_message(self, *_):
                pass

        self.server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Logs)
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(folder / "tls.crt", folder / "tls.key")
        self.server.socket = tls.wrap_socket(self.server.socket, server_side=True)
        status = {
            "capacity": CAPACITY,
            "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": self.server.server_port}},
        }
        node = {"metadata": {"name": "node", "labels": {"pool": "gpu"}}, "status": status}
        self.api.create_node(node, _preload_content=False)
        self.threads = [threading.Thread(target=self.server.serve_forever), threading.Thread(target=self.work)]
        for thread in self.threads:
            thread.start()
        return self

    def __exit__(self, *_):
        self.stopped.set()
        self.server.shutdown()
        for thread in self.threads:
            thread.join()
        for process in self.processes.values():
            process.kill()
            process.wait()

    def work(self):
        while not self.stopped.wait(0.3):
            listing = self.api.list_pod_for_all_namespaces(field_selector="spec.nodeName=node", _preload_content=False)
            for pod in json.loads(listing.data)["items"]:
                with contextlib.suppress(client.ApiException):
                    self.tend(pod)

    def tend(self, pod):
        name, is_deleted = pod["metadata"]["name"], "deletionTimestamp" in pod["metadata"]
        if name not in self.pods:
            self.pods[name] = pod
            if pod["spec"]["containers"][0]["image"] == MISSING_IMAGE:
                self.report(pod, "Pending", waiting={"reason": "ImagePullBackOff", "message": "no such image"})
            else:
                self.start(pod, f"127.0.1.{len(self.pods)}")
        process = self.processes.get(name)
        if process and name not in self.ended:
            if (code := process.poll()) is not None:
                self.report(
                    pod, "Failed" if code else "Succeeded", terminated={"exitCode": 128 - code if code < 0 else code}
                )
                self.ended.add(name)
            elif is_deleted:
                process.terminate()
        elif is_deleted:
            self.api.delete_namespaced_pod(name, "ml", grace_period_seconds=0, _preload_content=False)

    def start(self, pod, address):
        container, name = pod["spec"]["containers"][0], pod["metadata"]["name"]
        fields = {f"metadata.annotations['{key}']": value for key, value in pod["metadata"]["annotations"].items()}
        fields |= {f"metadata.labels['{key}']": value for key, value in pod["metadata"]["labels"].items()}
        fields["status.podIP"] = address
        # Only what an image would bring; the rest must come from the pod.
        variables = {"PATH": f"{Path(sys.executable).parent}:{os.defpath}", "HOME": str(self.folder / name)}
        for variable in container["env"]:
            path = variable.get("valueFrom", {}).get("fieldRef", {}).get("fieldPath")
            variables[variable["name"]] = fields[path] if path else variable["value"]
        command = [
            re.sub(r"\$\$|\$\((\w+)\)", lambda match: variables.get(match[1], match[0]) if match[1] else "$", word)
            for word in container["command"] + container["args"]
        ]
        (self.folder / name).mkdir()
        with (self.folder / f"{name}.log").open("w") as log:
            self.processes[name] = subprocess.Popen(
                command, env=variables, cwd=variables["HOME"], stdout=log, stderr=log
            )
        self.report(pod, "Running", running={})

    def report(self, pod, phase, **state):
        container = pod["spec"]["containers"][0]
        details = {"name": container["name"], "image": container["image"], "imageID": "", "restartCount": 0}
        status = {"phase": phase, "containerStatuses": [details | {"ready": phase == "Running", "state": state}]}
        self.api.patch_namespaced_pod_status(pod["metadata"]["name"], "ml", {"status": status}, _preload_content=False)
