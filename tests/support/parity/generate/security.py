"""securityContext, of a pod and of a container."""

from tests.support.parity.generate import stage

_SYSCTLS = {
    "kernel.shm_rmid_forced": "1",
    "net.ipv4.ip_local_port_range": "40000 50000",
    "net/ipv4/tcp_syncookies": "0",
    "net.ipv4.ip_unprivileged_port_start": "80",
    "net.ipv4.tcp_keepalive_time": "600",
}
_UNSAFE_SYSCTLS = {"kernel.msgmax": "4096", "net.core.somaxconn": "512"}


def of_pod(draft):
    drawn = _common(draft)
    if "runAsGroup" in drawn:  # without a user, the kubelet never gets a sandbox: a listed difference
        drawn.setdefault("runAsUser", 1000)
    return drawn | draft.some(
        0.3,
        fsGroup=(0, 2000, 2000, 65534),
        fsGroupChangePolicy=("Always", "OnRootMismatch"),
        supplementalGroups=([3000], [0, 5, 5], [65534, 2000]),
        supplementalGroupsPolicy=("Merge", "Strict"),
        sysctls=lambda: _sysctls(draft),
    )


def of_container(draft):
    drawn = _common(draft) | draft.some(
        0.25,
        capabilities=lambda: _capabilities(draft),
        readOnlyRootFilesystem=(True, True, False),
        procMount="Unmasked" if draft.has_user_namespace else "Default",
    )
    if draft.spec.get("securityContext", {}).get("runAsNonRoot") and drawn.get("runAsUser") == 0:
        drawn["runAsNonRoot"] = False
    if draft.chance(0.15):
        return drawn | {"privileged": True} | draft.some(0.3, allowPrivilegeEscalation=True)
    return drawn | draft.some(0.25, allowPrivilegeEscalation=(False, False, True), privileged=False)


def _common(draft):
    largest = 65535 if draft.has_user_namespace else 2**31 - 1
    drawn = draft.some(0.35, runAsUser=(0, 1000, 1000, 65534, largest), runAsGroup=(0, 3000, largest))
    drawn |= draft.some(0.3, runAsNonRoot=bool(drawn.get("runAsUser")))
    return drawn | draft.some(
        0.15,
        seccompProfile=(
            {"type": "RuntimeDefault"},
            {"type": "Unconfined"},
            {"type": "Localhost", "localhostProfile": stage.SECCOMP_PROFILE},
        ),
        appArmorProfile={"type": "Unconfined"},
        seLinuxOptions=(
            {"level": "s0:c1,c2"},
            {"user": "system_u", "role": "system_r", "type": "container_t", "level": "s0"},
        ),
    )


def _capabilities(draft):
    return draft.some(
        0.7,
        add=lambda: draft.few(("NET_BIND_SERVICE", "SYS_PTRACE", "net_raw", "CAP_CHOWN", "IPC_LOCK")),
        drop=(["ALL"], ["NET_RAW", "MKNOD"], ["all"]),
    )


def _sysctls(draft):
    """Only of namespaces that the pod has to itself."""
    known = _SYSCTLS | (_UNSAFE_SYSCTLS if "allowedUnsafeSysctls" in draft.settings else {})
    drawn = draft.few(known)
    own = (name for name in drawn if not draft.spec.get("hostNetwork" if name[:3] == "net" else "hostIPC"))
    return [{"name": name, "value": known[name]} for name in own]
