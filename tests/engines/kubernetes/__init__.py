"""Starts Kubernetes's real control plane on loopback: etcd, the API server, the controllers and the scheduler."""

import contextlib
import subprocess

import yaml

from tests.chain import free_port, wait_for
from tests.engines.tools import program, server

TOKENS = 'admin-token,admin,1,"system:masters"\nuser-token,user,2,""\n'


def write_kubeconfig(file, port, token):
    cluster = {"server": f"https://127.0.0.1:{port}", "certificate-authority": str(file.parent / "tls.crt")}
    file.write_text(
        yaml.safe_dump(
            {
                "clusters": [{"name": "test", "cluster": cluster}],
                "users": [{"name": "test", "user": {"token": token}}],
                "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
                "current-context": "test",
            }
        )
    )


def kubectl(folder, *words, **options):
    command = [program("kubectl"), f"--kubeconfig={folder}/admin", f"--cache-dir={folder}/cache", *words]
    return subprocess.run(command, capture_output=True, text=True, **options)


@contextlib.contextmanager
def control_plane(folder):
    """Writes the kubeconfigs `admin` and `user`, who has no rights yet, into `folder`."""
    etcd, peers, port = f"http://127.0.0.1:{free_port()}", f"http://127.0.0.1:{free_port()}", free_port()
    key, certificate = folder / "tls.key", folder / "tls.crt"
    request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(["openssl", *request.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    (folder / "tokens").write_text(TOKENS)
    for user in ("admin", "user"):
        write_kubeconfig(folder / user, port, f"{user}-token")

    with contextlib.ExitStack() as stack:

        def start(name, *flags):
            stack.enter_context(server([program(name), *flags], folder, name))

        start("etcd", f"--listen-client-urls={etcd}", f"--advertise-client-urls={etcd}", f"--listen-peer-urls={peers}")
        start(
            "kube-apiserver",
            *(f"--etcd-servers={etcd}", "--bind-address=127.0.0.1", f"--secure-port={port}"),
            *("--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none"),
            *(f"--tls-cert-file={certificate}", f"--tls-private-key-file={key}"),
            *(f"--token-auth-file={folder}/tokens", "--authorization-mode=RBAC"),
            *(f"--service-account-key-file={key}", f"--service-account-signing-key-file={key}"),
            *("--service-account-issuer=test", "--service-cluster-ip-range=10.0.0.0/24"),
            "--disable-admission-plugins=TaintNodesByCondition",
        )
        wait_for(lambda: kubectl(folder, "get", "--raw=/readyz").returncode == 0, 120, 0.5)
        common = (f"--kubeconfig={folder}/admin", "--leader-elect=false", "--secure-port=0")
        start("kube-controller-manager", *common, "--controllers=job,garbagecollector,serviceaccount")
        start("kube-scheduler", *common)
        yield
