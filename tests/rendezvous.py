"""Work for a batch that ends only if another batch runs at the same time."""

import json
import os

import psutil

from tests.chain import wait_for


def listening(process):
    return sorted(connection.laddr.port for connection in process.net_connections() if connection.status == "LISTEN")


def meet(batch, folder):
    (folder / f"here-{batch}").write_text(str(os.getpid()))
    wait_for((folder / f"here-{1 - batch}").exists, 60)
    ports = listening(psutil.Process()) + listening(psutil.Process().parent())
    (folder / f"seen-{batch}").write_text(json.dumps(ports))
