"""A real kube-apiserver on etcd, with no node."""

import contextlib
import json
import subprocess

import httpx
import pytest
import trustme
from joserfc.jwk import RSAKey

from tests.support.base import free_port, peer, until
from tests.support.daemon import environment
from tests.support.processes import listening


class Cluster:
    def __init__(self, folder, stack):
        programs = {name: peer(f"conda/bin/{name}") for name in ("etcd", "kube-apiserver")}
        self.ca_file, authority = folder / "ca.pem", trustme.CA()
        authority.cert_pem.write_to_path(self.ca_file)
        authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(folder / "api.pem")
        (folder / "accounts.pem").write_bytes(RSAKey.generate_key(2048).as_pem(private=True))
        (folder / "tokens.csv").write_text("admin-token,admin,1,system:masters\n")
        clients, peers = "http://127.0.0.1:{port}", f"http://127.0.0.1:{free_port()}"
        etcd = f"""
            --data-dir={folder}/etcd --listen-client-urls={clients} --advertise-client-urls={clients}
            --listen-peer-urls={peers} --initial-advertise-peer-urls={peers} --initial-cluster=default={peers}
        """
        etcd_port = stack.enter_context(listening([programs["etcd"], *etcd.split()]))
        api = f"""
            --etcd-servers=http://127.0.0.1:{etcd_port} --secure-port={{port}} --bind-address=127.0.0.1
            --advertise-address=127.0.0.1 --endpoint-reconciler-type=none --service-cluster-ip-range=10.96.0.0/16
            --authorization-mode=RBAC --token-auth-file={folder}/tokens.csv --service-account-issuer=https://api.test
            --tls-cert-file={folder}/api.pem --tls-private-key-file={folder}/api.pem
            --service-account-key-file={folder}/accounts.pem --service-account-signing-key-file={folder}/accounts.pem
        """
        self.port = stack.enter_context(listening([programs["kube-apiserver"], *api.split()]))
        self.url = f"https://127.0.0.1:{self.port}"
        config = {
            "clusters": [{"name": "c", "cluster": {"server": self.url, "certificate-authority": str(self.ca_file)}}],
            "users": [{"name": "u", "user": {"token": "admin-token"}}],
            "contexts": [{"name": "x", "context": {"cluster": "c", "user": "u"}}],
            "current-context": "x",
        }
        (folder / "kubeconfig").write_text(json.dumps(config))
        self._env = environment(KUBECONFIG=str(folder / "kubeconfig"), HOME=str(folder), NO_PROXY="*")
        admin = {"authorization": "Bearer admin-token"}
        with httpx.Client(verify=False, trust_env=False, headers=admin, timeout=60) as http:
            until(lambda: http.get(f"{self.url}/readyz").status_code == 200, 120)

    def run(self, program, *arguments, text=None, status=0):
        command = [peer(f"conda/bin/{program}"), *map(str, arguments)]
        done = subprocess.run(command, input=text, env=self._env, capture_output=True, text=True)
        assert done.returncode == status, done.stderr
        return done.stderr if status else done.stdout

    def apply(self, *objects):
        self.run("kubectl", "apply", "-f", "-", text=json.dumps({"apiVersion": "v1", "kind": "List", "items": objects}))

    def get(self, *arguments):
        return json.loads(self.run("kubectl", "get", "-o", "json", *arguments))

    def define(self, group, kind, *versions):
        """Other people's kinds, with no schema."""
        schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
        served = [{"name": each, "served": True, "storage": each == versions[0], "schema": schema} for each in versions]
        names = {"kind": kind, "plural": f"{kind.lower()}s"}
        name = f"{names['plural']}.{group}"
        spec = {"group": group, "scope": "Namespaced", "names": names, "versions": served}
        self.apply(
            {
                "apiVersion": "apiextensions.k8s.io/v1",
                "kind": "CustomResourceDefinition",
                "metadata": {"name": name},
                "spec": spec,
            }
        )
        until(lambda: "Established" in str(self.get("crd", name)["status"]))


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    with contextlib.ExitStack() as stack:
        yield Cluster(tmp_path_factory.mktemp("cluster"), stack)
