"""From the kubelet's fields to the Settings that the agent acts on. Expects valid values."""

import ipaddress
import math
import os
import sys
from collections.abc import Iterator

from nodeagent.config import settings as s
from nodeagent.config.flags import BOOLEANS
from nodeagent.config.gates import enabled_gates
from nodeagent.config.syntax import count_cpus, ip_version, is_turned_off, parse_threshold
from nodeagent.config.values import Values
from nodeagent.model.cpuset import parse_cpuset
from nodeagent.model.node import Taint
from nodeagent.model.pod import CRITICAL_PRIORITY
from nodeagent.model.quantity import to_millis, to_units
from nodeagent.model.times import SECOND, parse_duration


def to_settings(values: Values, host_name: str) -> s.Settings:
    gates = enabled_gates(values.get("featureGates", {}))
    node_ips = (part.strip() for part in values.get("--node-ip", "").split(","))
    return s.Settings(
        mode="observe"
        if values.get("--observe-only")
        else "simulate"
        if values.get("--simulated")
        else "act",
        take_over=values.get("--take-over", False),
        dry_run=values.get("--dry-run", False),
        node_name=(values.get("--hostname-override") or host_name).strip().lower(),
        node_ips=tuple(filter(ip_version, node_ips)),
        node_labels=values.get("--node-labels", {}),
        root_dir=_path(values, "--root-dir"),
        state_dir=_path(values, "--state-dir"),
        socket_path=_path(values, "--socket"),
        volume_plugin_dir=_path(values, "volumePluginDir"),
        runtime_endpoint=_endpoint(values["containerRuntimeEndpoint"]),
        image_endpoint=_endpoint(values.get("imageServiceEndpoint", "")),
        runtime_timeout=_seconds(values, "runtimeRequestTimeout"),
        fail_swap_on=values["failSwapOn"],
        fail_cgroup_v1=values["failCgroupV1"],
        iptables_chains=values["makeIPTablesUtilChains"] and values.chosen("makeIPTablesUtilChains"),
        oom_score_adj=values["oomScoreAdj"],
        lock_file=_path(values, "--lock-file"),
        exit_on_lock_contention=values.get("--exit-on-lock-contention", False),
        log_format=values["logging.format"],
        verbosity=values["logging.verbosity"],
        gates=gates,
        server=_server(values, gates),
        image_gc=_image_gc(values),
        pulls=_pulls(values),
        cgroups=_cgroups(values, gates),
        resource_managers=s.ResourceManagerSettings(
            _cpu_manager(values), _memory_manager(values), _topology_manager(values)
        ),
        logs=_logs(values),
        pods=_pods(values, gates),
        eviction=_eviction(values),
        cluster=_cluster(values),
        reservations=tuple(_reservations(values)),
        shutdown_periods=_shutdown_periods(values, gates),
        reserved_cpus=values.get("reservedSystemCPUs", ""),
    )


def _seconds(values: Values, name: str) -> float:
    return max(0, values.nanoseconds(name)) / SECOND


def _path(values: Values, name: str) -> str:
    path: str = values.get(name, "")
    return path and os.path.abspath(path)


def _endpoint(text: str) -> str:
    scheme, colon, rest = text.partition(":")
    if colon and scheme.lower() == "unix":
        return f"unix:{rest.partition('?')[0]}"
    return text and f"unix://{os.path.abspath(text)}"


def _unmapped(address: str) -> str:
    """As in Go, ::ffff:127.0.0.1 is an IPv4 address."""
    mapped = ip_version(address) == 6 and ipaddress.IPv6Address(address).ipv4_mapped
    return str(mapped) if mapped else address


def _server(values: Values, gates: frozenset[str]) -> s.ServerSettings:
    anonymous = "authentication.anonymous.enabled"
    observes, webhook = bool(values.get("--observe-only")), values["authorization.mode"] == "Webhook"
    own_certificate = values.chosen("tlsCertFile")
    return s.ServerSettings(
        enabled=values["enableServer"],
        address=_unmapped(values["address"]),
        port=values["port"],
        read_only_port=values.get("readOnlyPort", 0),
        healthz_address=_unmapped(values["healthzBindAddress"]),
        healthz_port=values["healthzPort"],
        cert_dir=os.path.abspath(values["--cert-dir"]),
        cert_file=_path(values, "tlsCertFile") if own_certificate else "",
        key_file=_path(values, "tlsPrivateKeyFile") if own_certificate else "",
        tls_min_version=values.get("tlsMinVersion", ""),
        tls_cipher_suites=tuple(values.get("tlsCipherSuites", ())),
        client_ca_file=_path(values, "authentication.x509.clientCAFile"),
        anonymous=values[anonymous],
        # Under Webhook the author counted on an API server to hold anonymous callers back.
        anonymous_chosen=values[anonymous] and values.chosen(anonymous) and not (webhook and observes),
        read_only_port_chosen=bool(values.get("readOnlyPort")) and values.chosen("readOnlyPort"),
        debugging_handlers=values["enableDebuggingHandlers"],
        # An observer cannot ask the cluster who may read them.
        system_logs=values["enableSystemLogHandler"] and not observes,
        system_log_query=values["enableSystemLogQuery"],
        token_review=values["authentication.webhook.enabled"] and not observes,
        token_cache_time=_seconds(values, "authentication.webhook.cacheTTL"),
        access_review=webhook and not observes,
        fine_grained_rights="KubeletFineGrainedAuthz" in gates,
        allowed_cache_time=_seconds(values, "authorization.webhook.cacheAuthorizedTTL"),
        denied_cache_time=_seconds(values, "authorization.webhook.cacheUnauthorizedTTL"),
        stream_idle_timeout=_seconds(values, "streamingConnectionIdleTimeout"),
        max_open_files=values["maxOpenFiles"],
    )


def _image_gc(values: Values) -> s.ImageGcSettings:
    return s.ImageGcSettings(
        high_percent=values["imageGCHighThresholdPercent"],
        low_percent=values["imageGCLowThresholdPercent"],
        minimum_age=_seconds(values, "imageMinimumGCAge"),
        maximum_age=_seconds(values, "imageMaximumGCAge"),
        keep=tuple(pattern.strip() for pattern in values.get("nodeagent.keepImages", ())),
    )


def _pulls(values: Values) -> s.PullSettings:
    return s.PullSettings(
        max_parallel=1 if values["serializeImagePulls"] else values.get("maxParallelImagePulls", 0),
        qps=values["registryPullQPS"],
        burst=values["registryBurst"],
        provider_config=_path(values, "--image-credential-provider-config"),
        provider_bin_dir=_path(values, "--image-credential-provider-bin-dir"),
        verification_policy=values.get("imagePullCredentialsVerificationPolicy", ""),
        verification_allowlist=tuple(values.get("preloadedImagesVerificationAllowlist", ())),
    )


def _cgroups(values: Values, gates: frozenset[str]) -> s.CgroupSettings:
    qos_reserved = values.get("qosReserved", {}).get("memory") if "QOSReserved" in gates else None
    return s.CgroupSettings(
        driver="systemd" if values["cgroupDriver"] == "systemd" else "cgroupfs",
        root=values.get("cgroupRoot", ""),
        per_qos=values["cgroupsPerQOS"],
        enforce_allocatable="pods" in values["enforceNodeAllocatable"],
        cfs_quota=values["cpuCFSQuota"],
        cfs_period_us=values.nanoseconds("cpuCFSQuotaPeriod") // 1000,
        pod_pids_limit=values["podPidsLimit"],
        limited_swap=values.get("memorySwap.swapBehavior") == "LimitedSwap",
        single_process_oom_kill=values.get("singleProcessOOMKill"),
        reserved=_reserved(values),
        reserved_cgroups=tuple(_reserved_cgroups(values)),
        qos_reserved_percent=int(qos_reserved.rstrip("%")) if qos_reserved else None,
        memory_throttling_factor=values["memoryThrottlingFactor"] if "MemoryQoS" in gates else None,
        kubelet_cgroup=values.get("kubeletCgroups", ""),
        system_cgroup=values.get("systemCgroups", ""),
        runtime_cgroup=values.get("--runtime-cgroups", ""),
    )


def _reserved_cgroups(values: Values) -> Iterator[s.ReservedCgroup]:
    enforced = values["enforceNodeAllocatable"]
    for kind in ("system", "kube"):
        compressible = f"{kind}-reserved-compressible" in enforced
        if compressible or f"{kind}-reserved" in enforced:
            given = values.get(f"{kind}Reserved", {})
            amounts = {name: (to_millis if name == "cpu" else to_units)(text) for name, text in given.items()}
            memory, pids = (None, None) if compressible else (amounts.get("memory"), amounts.get("pid"))
            path = values[f"{kind}ReservedCgroup"]
            yield s.ReservedCgroup(kind, path, compressible, amounts.get("cpu"), memory, pids, not given)


def _reserved(values: Values) -> s.Reserved:
    def amounts(resource: str) -> list[str]:
        return [values.get(name, {}).get(resource, "0") for name in ("systemReserved", "kubeReserved")]

    return s.Reserved(
        millicores=1000 * count_cpus(values.get("reservedSystemCPUs", ""))
        or sum(map(to_millis, amounts("cpu"))),
        memory=sum(map(to_units, amounts("memory"))),
        ephemeral_storage=sum(map(to_units, amounts("ephemeral-storage"))),
        pids=sum(map(to_units, amounts("pid"))),
    )


def _options_on(values: Values, name: str) -> set[str]:
    return {option for option, text in values.get(name, {}).items() if BOOLEANS.get(text)}


def _cpu_manager(values: Values) -> s.CpuManagerSettings:
    if values["cpuManagerPolicy"] != "static":
        return s.CpuManagerSettings()
    options = _options_on(values, "cpuManagerPolicyOptions")
    return s.CpuManagerSettings(
        is_static=True,
        reserved=parse_cpuset(values.get("reservedSystemCPUs", "")),
        reserved_count=math.ceil(_reserved(values).millicores / 1000),
        reconcile_period=max(_seconds(values, "cpuManagerReconcilePeriod"), 1),
        full_pcpus_only="full-pcpus-only" in options,
        strict_reservation="strict-cpu-reservation" in options,
        distribute_across_numa="distribute-cpus-across-numa" in options,
        distribute_across_cores="distribute-cpus-across-cores" in options,
        prefer_uncore_cache="prefer-align-cpus-by-uncorecache" in options,
        align_by_socket="align-by-socket" in options,
    )


def _memory_manager(values: Values) -> s.MemoryManagerSettings:
    if values["memoryManagerPolicy"] != "Static":
        return s.MemoryManagerSettings()
    reserved: dict[int, dict[str, int]] = {}
    for item in values["reservedMemory"]:
        limits = {name: to_units(amount) for name, amount in (item["limits"] or {}).items()}
        reserved.setdefault(item["numaNode"], {}).update(limits)
    return s.MemoryManagerSettings(True, reserved)


def _topology_manager(values: Values) -> s.TopologyManagerSettings:
    if (policy := values["topologyManagerPolicy"]) == "none":
        return s.TopologyManagerSettings()
    name = "topologyManagerPolicyOptions"
    return s.TopologyManagerSettings(
        policy,
        values["topologyManagerScope"],
        prefer_closest="prefer-closest-numa-nodes" in _options_on(values, name),
        max_numa_nodes=int(values.get(name, {}).get("max-allowable-numa-nodes", 8)),
    )


def _reservations(values: Values) -> Iterator[s.Reservation]:
    if cpus := values.get("reservedSystemCPUs"):
        origin, amount = values.origin("reservedSystemCPUs"), s.Threshold(cpus, 1000 * count_cpus(cpus))
        yield s.Reservation("cpu", "reservedSystemCPUs", amount, origin.source, origin.line)
    for name in ("systemReserved", "kubeReserved"):
        for resource, text in values.get(name, {}).items():
            if not (cpus and resource == "cpu"):
                origin = values.origin(name, resource)
                amount = s.Threshold(text, to_millis(text) if resource == "cpu" else to_units(text))
                yield s.Reservation(resource, f"{name}.{resource}", amount, origin.source, origin.line)
    for resource, signal in s.EVICTION_SIGNALS.items():
        origin, text = values.origin("evictionHard", signal), values.get("evictionHard", {}).get(signal, "0%")
        if origin.source and not is_turned_off(text):
            amount = parse_threshold(text)
            yield s.Reservation(resource, f"evictionHard.{signal}", amount, origin.source, origin.line)


def _shutdown_periods(values: Values, gates: frozenset[str]) -> tuple[s.ShutdownPeriod, ...]:
    if "GracefulNodeShutdown" not in gates:
        return ()
    if periods := values.get("shutdownGracePeriodByPodPriority"):
        pairs = sorted((each["priority"], max(0, each["shutdownGracePeriodSeconds"])) for each in periods)
        return tuple(s.ShutdownPeriod(*pair) for pair in pairs)
    total, critical = (_seconds(values, f"shutdownGracePeriod{which}") for which in ("", "CriticalPods"))
    both = s.ShutdownPeriod(0, int(total - critical)), s.ShutdownPeriod(CRITICAL_PRIORITY, int(critical))
    return both if total else ()


def _logs(values: Values) -> s.LogSettings:
    max_size = to_units(values["containerLogMaxSize"])
    return s.LogSettings(
        directory=values["podLogsDir"],
        max_size=sys.maxsize if max_size < 0 else max_size,  # a negative size turns rotation off
        max_files=values["containerLogMaxFiles"],
        monitor_interval=_seconds(values, "containerLogMonitorInterval"),
    )


def _pods(values: Values, gates: frozenset[str]) -> s.PodSettings:
    first_delay, max_delay = (1.0, 60.0) if "ReduceDefaultCrashLoopBackOffDecay" in gates else (10.0, 300.0)
    max_delay = _seconds(values, "crashLoopBackOff.maxContainerRestartPeriod") or max_delay
    headers = values.get("staticPodURLHeader", {})
    return s.PodSettings(
        static_path=_path(values, "staticPodPath"),
        sync_period=_seconds(values, "syncFrequency"),
        file_check_interval=_seconds(values, "fileCheckFrequency"),
        static_url=values.get("staticPodURL", ""),
        static_url_headers=tuple((name, text) for name in headers for text in headers[name] or ()),
        http_check_interval=_seconds(values, "httpCheckFrequency"),
        max_pods=values["maxPods"],
        pods_per_core=values.get("podsPerCore", 0),
        pod_cidr=values.get("podCIDR", ""),
        resolv_conf=_path(values, "resolvConf"),
        cluster_domain=values.get("clusterDomain", ""),
        cluster_dns=tuple(filter(ip_version, values.get("clusterDNS", ()))),
        allowed_unsafe_sysctls=tuple(values.get("allowedUnsafeSysctls", ())),
        seccomp_default=values["seccompDefault"] or values.get("--seccomp-default", False),
        first_restart_delay=min(first_delay, max_delay),
        max_restart_delay=max_delay,
        dead_containers_kept=values.get("--maximum-dead-containers-per-container", 1),
        ids_per_pod=values.get("userNamespaces.idsPerPod", 65536),
    )


def _eviction(values: Values) -> s.EvictionSettings:
    def thresholds(name: str) -> dict[str, s.Threshold]:
        return {
            signal: parse_threshold(text)
            for signal, text in values.get(name, {}).items()
            if not is_turned_off(text) and not signal.startswith("containerfs.")
        }

    graces, reclaims = values.get("evictionSoftGracePeriod", {}), values.get("evictionMinimumReclaim", {})
    return s.EvictionSettings(
        hard=thresholds("evictionHard"),
        soft=thresholds("evictionSoft"),
        soft_grace={signal: parse_duration(text) / SECOND for signal, text in graces.items()},
        minimum_reclaim={signal: parse_threshold(text) for signal, text in reclaims.items()},
        transition_period=_seconds(values, "evictionPressureTransitionPeriod"),
        max_pod_grace=values.get("evictionMaxPodGracePeriod", 0),
        storage_limits=values["localStorageCapacityIsolation"],
        volume_stats_period=_seconds(values, "volumeStatsAggPeriod"),
        evict_static_pods=values.get("nodeagent.evictStaticPods", False),
        allow_overrides=values.get("nodeagent.allowPressureOverrides", False),
    )


def _cluster(values: Values) -> s.ClusterSettings:
    taints = values.get("registerWithTaints", ())
    return s.ClusterSettings(
        kubeconfig=_path(values, "--kubeconfig"),
        bootstrap_kubeconfig=_path(values, "--bootstrap-kubeconfig"),
        rotate_client_certificate=values.get("rotateCertificates", False),
        request_serving_certificate=values.get("serverTLSBootstrap", False),
        register_node=values["registerNode"],
        taints=tuple(Taint(t.get("key", ""), t.get("effect", ""), t.get("value", "")) for t in taints),
        provider_id=values.get("providerID", ""),
        external_cloud_provider=values.get("--cloud-provider") == "external",
        controller_attach_detach=values["enableControllerAttachDetach"],
        qps=values["kubeAPIQPS"],
        burst=values["kubeAPIBurst"],
        event_qps=values["eventRecordQPS"],
        event_burst=values["eventBurst"],
        status_check_period=_seconds(values, "nodeStatusUpdateFrequency"),
        status_report_period=_seconds(values, "nodeStatusReportFrequency"),
        lease_duration=values["nodeLeaseDurationSeconds"],
        max_images=values["nodeStatusMaxImages"],
    )
