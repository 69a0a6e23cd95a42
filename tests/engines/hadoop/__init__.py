"""Starts Hadoop's mini cluster."""

import contextlib
import os
import shutil
from pathlib import Path
from xml.etree import ElementTree

import requests

from tests.chain import free_port, wait_for
from tests.engines.tools import jars_of, server

OPEN = "--add-opens=java.base/java.lang=ALL-UNNAMED"
DAEMONS = ("address", "scheduler.address", "resource-tracker.address", "admin.address", "webapp.address")
QUEUES = "yarn.scheduler.capacity.root"


def write_settings(file, settings):
    root = ElementTree.Element("configuration")
    for name, value in settings.items():
        entry = ElementTree.SubElement(root, "property")
        ElementTree.SubElement(entry, "name").text, ElementTree.SubElement(entry, "value").text = name, str(value)
    file.parent.mkdir(exist_ok=True)
    ElementTree.ElementTree(root).write(file)


@contextlib.contextmanager
def mini_cluster(folder):
    """Yields the addresses of HDFS and of the ResourceManager. One of the two nodes has the label `gpu`."""
    jars = jars_of("hadoop")
    write_settings(
        folder / "conf/yarn-site.xml",
        {
            # What docs/hadoop.md asks of a cluster.
            "yarn.webapp.api-service.enable": "true",
            "yarn.nodemanager.vmem-check-enabled": "false",
            "yarn.node-labels.enabled": "true",
            "yarn.resourcemanager.placement-constraints.handler": "scheduler",
            # What makes it a mini cluster.
            **{f"yarn.resourcemanager.{name}": f"localhost:{free_port()}" for name in DAEMONS},
            "yarn.is.minicluster": "true",
            "yarn.minicluster.fixed.ports": "true",
            "yarn.node-labels.configuration-type": "distributed",
            "yarn.nodemanager.node-labels.provider.configured-node-partition": "gpu",
            **{f"yarn.nodemanager.{name}address": "localhost:0" for name in ("", "localizer.", "webapp.")},
            "yarn.nodemanager.resource.memory-mb": 16384,
            "yarn.nodemanager.resource.cpu-vcores": 16,
            "yarn.nodemanager.disk-health-checker.enable": "false",
            "yarn.node-labels.fs-store.root-dir": (folder / "labels").as_uri(),
            "yarn.service.am.java.opts": f"{OPEN} -XX:TieredStopAtLevel=1",
        },
    )
    write_settings(
        folder / "conf/capacity-scheduler.xml",
        {
            "yarn.scheduler.capacity.maximum-am-resource-percent": 1,
            "yarn.scheduler.capacity.resource-calculator": (
                "org.apache.hadoop.yarn.util.resource.DominantResourceCalculator"
            ),
            f"{QUEUES}.queues": "default,ml",
            f"{QUEUES}.default.capacity": 10,
            f"{QUEUES}.ml.capacity": 90,
            f"{QUEUES}.accessible-node-labels.gpu.capacity": 100,
            f"{QUEUES}.ml.accessible-node-labels": "gpu",
            f"{QUEUES}.ml.accessible-node-labels.gpu.capacity": 100,
        },
    )
    # Otherwise its daemons take the machine's own name, and listen on that interface.
    (folder / "hosts").write_text(f"127.0.0.1 localhost {os.uname().nodename}\n")
    java = Path(shutil.which("java")).resolve()
    java_options = [
        *(java, OPEN, "-XX:TieredStopAtLevel=1", "-Djava.net.preferIPv4Stack=true"),
        *(f"-Djdk.net.hosts.file={folder}/hosts", f"-Dservice.libdir={folder}/conf", f"-Dtest.build.data={folder}"),
        *("-cp", f"{folder}/conf:{jars}/*"),
    ]
    with contextlib.ExitStack() as stack:

        def start(name, *words):
            return stack.enter_context(
                server([*java_options, *words], folder, name, {"JAVA_HOME": str(java.parents[1])})
            )

        master, addresses = start("master", Path(__file__).with_name("MiniCluster.java"), folder), folder / "addresses"
        wait_for(lambda: master.poll() is not None or (addresses.exists() and addresses.read_text()))
        assert addresses.exists(), (folder / "master.log").read_text()[-3000:]
        # In processes of their own, because one JVM can serve only one of YARN's REST interfaces.
        for name, labels in (("plain", ""), ("labelled", "config")):
            own = {"local-dirs": folder / name / "local", "log-dirs": folder / name / "logs"}
            own["node-labels.provider"] = labels
            options = [f"-Dyarn.nodemanager.{key}={value}" for key, value in own.items() if value]
            node = start(name, "org.apache.hadoop.yarn.server.nodemanager.NodeManager", *options)
            # Given the time, it ends its containers.
            stack.callback(node.wait)
            stack.callback(node.terminate)
        hdfs, yarn = addresses.read_text().split()
        wait_for(
            lambda: requests.get(f"{yarn}/ws/v1/cluster/metrics").json()["clusterMetrics"]["activeNodes"] == 2, 90, 1
        )
        yield hdfs, yarn
