"""A private control plane: plain processes of this user's, on loopback. They end when the fleet does."""

import asyncio
import base64
import contextlib
import socket
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NoReturn

import yaml

from nodeagent.cluster.api.client import RestClient
from nodeagent.cluster.api.errors import ApiError
from nodeagent.fleet.resource_slices import DEVICE_CLASSES, NEEDS_DRA, device_class
from nodeagent.fleet.storage import DRIVER, STORAGE_CLASS
from nodeagent.fleet.tunnel import tunnel
from nodeagent.host.children import ChildFailed, Subprocesses
from nodeagent.lab import programs
from nodeagent.lab.addons import storage_objects
from nodeagent.lab.ports import LOOPBACK
from nodeagent.model.problem import Problem, Refusal
from nodeagent.server.socket_path import short_path
from nodeagent.waiting import first_of

PROGRAMS = ("etcd", "kube-apiserver", "kube-scheduler", "kube-controller-manager")
START_SECONDS = 180
_DEFAULT = "/api/v1/namespaces/default"

# Paths are relative to its folder. etcd has no login, so it has only sockets in there, which are named so.
_ETCD, _PEERS = "unix://etcd:1", "unix://etcd:2"
_ALONE = (
    "--kubeconfig=kubeconfig",
    "--leader-elect=false",
    "--secure-port=0",
    "--kube-api-qps=500",
    "--kube-api-burst=1000",
)
_FLAGS = {
    "etcd": (
        "--data-dir=etcd",
        "--unsafe-no-fsync",
        "--quota-backend-bytes=8589934592",
        *(f"--{name}-client-urls={_ETCD}" for name in ("listen", "advertise")),
        *(f"--{name}-peer-urls={_PEERS}" for name in ("listen", "initial-advertise")),
        f"--initial-cluster=default={_PEERS}",
    ),
    "kube-apiserver": (
        f"--etcd-servers={_ETCD}",
        f"--bind-address={LOOPBACK}",
        f"--advertise-address={LOOPBACK}",
        "--endpoint-reconciler-type=none",  # an Endpoints object may not name loopback
        "--service-cluster-ip-range=10.96.0.0/16",
        "--allow-privileged",
        "--authorization-mode=Node,RBAC",
        "--client-ca-file=ca.crt",
        "--tls-cert-file=serving.crt",
        "--tls-private-key-file=serving.key",
        "--kubelet-client-certificate=admin.crt",
        "--kubelet-client-key=admin.key",
        "--kubelet-preferred-address-types=ExternalIP,InternalIP",
        "--egress-selector-config-file=egress.yaml",
        "--service-account-issuer=https://kubernetes.default.svc.cluster.local",
        "--service-account-key-file=sa.key",
        "--service-account-signing-key-file=sa.key",
    ),
    "kube-scheduler": _ALONE,
    "kube-controller-manager": (
        *_ALONE,
        "--service-account-private-key-file=sa.key",
        "--root-ca-file=ca.crt",
        "--flex-volume-plugin-dir=flexvolume",  # the default would be made under /usr
    ),
}
_EGRESS = {
    "apiVersion": "apiserver.k8s.io/v1beta1",
    "kind": "EgressSelectorConfiguration",
    "egressSelections": [
        {
            "name": "cluster",
            "connection": {"proxyProtocol": "HTTPConnect", "transport": {"uds": {"udsName": "tunnel"}}},
        }
    ],
}


def obstacles() -> list[Problem]:
    missing = [program for program in (*PROGRAMS, "setpriv") if not programs.find(program)]
    remedy = (
        f"Give --kubeconfig, or put them on PATH or in a directory that {programs.PATH_VARIABLE} names. "
        "In a checkout, 'scripts/demo --fleet' fetches them without installing anything."
    )
    return [Problem(f"a private cluster needs {', '.join(missing)}", remedy)] if missing else []


class PrivateControlPlane:
    def __init__(self, folder: Path, flags: Mapping[str, Sequence[str]]) -> None:
        """Only this user may look into `folder`. `flags` are by program, and follow ours."""
        self._folder, self._flags = folder, flags
        self._processes: dict[str, asyncio.subprocess.Process] = {}
        self._tunnel: asyncio.Server | None = None
        self.kubeconfig, self.serving_pair = str(folder / "kubeconfig"), str(folder / "serving.pem")

    async def prepare(self) -> None:
        """Writes its files. This and `start` raise Refusal."""
        try:
            await Subprocesses().run_script(str(Path(__file__).with_name("pki.py")), str(self._folder))
        except ChildFailed as error:
            raise Refusal(Problem(f"cannot make the cluster's keys: {error}")) from None
        with socket.create_server((LOOPBACK, 0)) as free:
            self._port = free.getsockname()[1]
        (self._folder / "egress.yaml").write_text(yaml.safe_dump(_EGRESS))
        Path(self.kubeconfig).touch(0o600)
        Path(self.kubeconfig).write_text(yaml.safe_dump(self._kubeconfig_document()))

    async def start(self, api: RestClient, dra_drivers: Sequence[str] = ()) -> None:
        """Returns once pods can be created. Each of those drivers gets a DeviceClass."""
        with short_path(str(self._folder / "tunnel")) as address:
            self._tunnel = await asyncio.start_unix_server(tunnel, address)
        await self._spawn("etcd")
        await self._spawn("kube-apiserver", f"--secure-port={self._port}")
        await self._wait_for(
            api, _DEFAULT, "/api/v1/namespaces/kube-node-lease", f"{_DEFAULT}/services/kubernetes"
        )
        try:
            for path, thing in storage_objects(DRIVER, STORAGE_CLASS).items():
                await api.create(path, thing)
        except ApiError as error:
            raise self._failure(f"cannot make the StorageClass: {error}", "kube-apiserver") from None
        try:
            for driver in dra_drivers:
                await api.create(DEVICE_CLASSES, device_class(driver))
        except ApiError as error:
            raise Refusal(Problem(f"cannot make a DeviceClass: {error}", NEEDS_DRA)) from None
        await self._spawn("kube-scheduler")
        await self._spawn("kube-controller-manager")
        await self._wait_for(
            api, f"{_DEFAULT}/serviceaccounts/default", f"{_DEFAULT}/configmaps/kube-root-ca.crt"
        )

    async def supervise(self) -> NoReturn:
        """Raises Refusal when one of its programs ends."""
        await first_of(*(process.wait() for process in self._processes.values()))
        ended = next(name for name, process in self._processes.items() if process.returncode is not None)
        raise self._failure(f"{ended} has ended", ended)

    async def stop(self) -> None:
        if self._tunnel:
            self._tunnel.close()
        for process in reversed(self._processes.values()):
            with contextlib.suppress(ProcessLookupError):
                process.kill()  # it has nothing to save
            await process.wait()

    async def _spawn(self, program: str, *flags: str) -> None:
        setpriv, path = programs.find("setpriv"), programs.find(program)
        assert setpriv and path, "see obstacles()"
        with (self._folder / f"{program}.log").open("wb") as log:
            # It ends with us even if we are killed, and Ctrl-C is for us alone.
            self._processes[program] = await asyncio.create_subprocess_exec(
                *(setpriv, "--pdeathsig=KILL", path, *_FLAGS[program], *flags, *self._flags.get(program, ())),
                stdin=asyncio.subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd=self._folder,
                start_new_session=True,
            )

    async def _wait_for(self, api: RestClient, *paths: str) -> None:
        async def until_there() -> None:
            for path in paths:
                while not await _exists(api, path):
                    await asyncio.sleep(0.1)

        try:
            async with asyncio.timeout(START_SECONDS):
                await first_of(until_there(), self.supervise())
        except TimeoutError:
            raise self._failure(
                f"the cluster was not ready in {START_SECONDS} s", list(self._processes)[-1]
            ) from None

    def _failure(self, message: str, program: str) -> Refusal:
        last_lines = (self._folder / f"{program}.log").read_text(errors="replace").strip().splitlines()[-3:]
        return Refusal(Problem(f"{message}: {' / '.join(last_lines) or 'it gave no reason'}"))

    def _kubeconfig_document(self) -> dict[str, object]:
        def data(file: str) -> str:
            return base64.b64encode((self._folder / file).read_bytes()).decode()

        cluster = {"server": f"https://{LOOPBACK}:{self._port}", "certificate-authority-data": data("ca.crt")}
        user = {"client-certificate-data": data("admin.crt"), "client-key-data": data("admin.key")}
        return {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "fleet", "cluster": cluster}],
            "users": [{"name": "fleet", "user": user}],
            "contexts": [{"name": "fleet", "context": {"cluster": "fleet", "user": "fleet"}}],
            "current-context": "fleet",
        }


async def _exists(api: RestClient, path: str) -> bool:
    try:
        await api.get(path)
    except ApiError:
        return False
    return True
