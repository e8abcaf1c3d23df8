import os
from pathlib import Path

import pytest
from msgspec.structs import replace

from nodeagent.config import places
from nodeagent.config.fields import FIELDS, FLAGS, FieldUse
from nodeagent.config.load import flag_help, load, reload
from nodeagent.config.settings import PullSettings, Reserved, ServerSettings, Settings
from nodeagent.model.problem import Refusal, UsageError
from tests.support.config import HEADER


def test_no_flags_give_the_declared_defaults():
    settings = load(["--hostname-override= Node "]).settings
    assert "ImageMaximumGCAge" in settings.gates
    assert "MemoryQoS" not in settings.gates
    server = ServerSettings(read_only_port=10255, anonymous=True)
    assert settings == Settings(gates=settings.gates, server=server)


def test_values_arrive_in_seconds_bytes_and_fractions(files):
    settings = load(
        files(
            "imageMaximumGCAge: 1.5h\ncontainerLogMaxSize: 1Mi\nserializeImagePulls: false\n"
            "kubeReserved: {cpu: 100m, memory: 1Gi}\nsystemReserved: {cpu: '1', pid: '7'}\n"
            "evictionHard: {memory.available: 1Ki, nodefs.available: 25%, imagefs.available: 0%}\n"
            "nodeagent: {keepImages: ['localhost/*']}\nclusterDNS: [10.0.0.1, nonsense]\n"
            "containerRuntimeEndpoint: /run/other.sock"
        )
    ).settings
    assert (settings.image_gc.maximum_age, settings.image_gc.keep) == (5400, ("localhost/*",))
    assert settings.logs.max_size == 1 << 20
    assert settings.pulls == PullSettings(max_parallel=0)
    assert settings.cgroups.reserved == Reserved(millicores=1100, memory=1 << 30, pids=7)
    assert {signal: limit.of(400) for signal, limit in settings.eviction.hard.items()} == {
        "memory.available": 1024,
        "nodefs.available": 100,
    }
    assert settings.pods.cluster_dns == ("10.0.0.1",)
    assert settings.runtime_endpoint == "unix:///run/other.sock"


def test_our_own_settings_stay_out_of_configz(files):
    assert load(files("nodeagent: {keepImages: [a]}")).configz == load([]).configz


@pytest.mark.parametrize(
    ("text", "delays"),
    [
        ("featureGates: {ReduceDefaultCrashLoopBackOffDecay: true}", (1, 60)),
        (
            "featureGates: {KubeletCrashLoopBackOffMax: true}\n"
            "crashLoopBackOff: {maxContainerRestartPeriod: 4s}",
            (4, 4),
        ),
    ],
)
def test_gates_shorten_restart_delays(files, text, delays):
    pods = load(files(text)).settings.pods
    assert (pods.first_restart_delay, pods.max_restart_delay) == delays


@pytest.mark.parametrize(
    ("text", "chosen"),
    [
        ("", (False, False)),
        ("authentication: {anonymous: {enabled: true}}", (True, False)),
        ("readOnlyPort: 10255", (False, True)),
        ("ReadOnlyPort: 0\nauthentication: {anonymous: {Enabled: false}}", (False, False)),
    ],
)
def test_open_access_counts_as_chosen_only_when_a_file_gave_it(files, text, chosen):
    server = load(files(text)).settings.server
    assert (server.anonymous_chosen, server.read_only_port_chosen) == chosen


def test_origin_names_the_line_the_flag_or_the_default(files):
    config = load([*files("kubeReserved:\n  cpu: 1m", config="maxPods: 5"), "--port=1"])
    origins = [config.origin(name) for name in ("maxPods", "kubeReserved.cpu", "port", "healthzPort")]
    assert origins == ["config.yaml:3", "d/10.conf:4", "--port", "default"]


def test_state_and_socket_follow_the_root_dir_unless_given():
    assert load(["--root-dir=/r"]).settings.socket_path == "/r/nodeagent/agent.sock"
    assert load(["--root-dir=/r", "--state-dir=/s"]).settings.socket_path == "/s/agent.sock"
    assert load(["--state-dir=/s", "--socket=/x"]).settings.socket_path == "/x"


def test_observer_keeps_clear_of_the_kubelet_whose_files_it_reads(tmp_path):
    path = tmp_path / "config.yaml"
    path.write_text(
        f"{HEADER}port: 11000\ntlsCertFile: /k.crt\ntlsPrivateKeyFile: /k.key\n"
        "authentication: {anonymous: {enabled: true}}\n"
    )
    config = load(["--observe-only", f"--config={path}", "--healthz-port=9"])
    server = config.settings.server
    assert (config.settings.mode, config.settings.state_dir) == ("observe", "/run/nodeagent/observer")
    assert (server.port, server.read_only_port, server.healthz_port) == (21000, 0, 9)
    assert (server.cert_dir, server.cert_file, server.key_file) == ("/run/nodeagent/observer/pki", "", "")
    assert not server.anonymous_chosen  # the file left that decision to an API server
    assert any("webhook" in warning.message for warning in config.warnings)


def test_moving_the_observers_port_does_not_open_it_further():
    server = load(["--observe-only"]).settings.server
    assert (server.read_only_port, server.read_only_port_chosen) == (20255, False)


def test_observer_takes_a_kubeadm_kubelets_flags_and_leaves_the_kubelet_what_is_its_own():
    flags = [
        f"--config={Path(__file__).with_name('kubeadm-1.34.yaml')}",
        "--client-ca-file=",
        "--bootstrap-kubeconfig=/etc/kubernetes/bootstrap-kubelet.conf",
        "--kubeconfig=/etc/kubernetes/kubelet.conf",
        "--cloud-provider=external",
        "--lock-file=/run/kubelet.lock",
        "--exit-on-lock-contention",
        "--image-credential-provider-config=/etc/providers",
        "--image-credential-provider-bin-dir=/opt/providers",
    ]

    def in_force(settings):
        cluster = settings.cluster
        joining = cluster.kubeconfig, cluster.bootstrap_kubeconfig, cluster.external_cloud_provider
        return *joining, settings.lock_file, settings.pulls.provider_config, settings.server.system_logs

    assert all(in_force(load(flags).settings))
    observer = load(["--observe-only", *flags])
    assert not any(in_force(observer.settings))
    assert "leaves these to the kubelet: --kubeconfig, " in " ".join(map(str, observer.warnings))


def test_observer_refuses_a_port_out_of_range(files):
    with pytest.raises(Refusal, match=r"10\.conf:3: port: .*70000.*--port"):
        load(["--observe-only", *files("port: 60000")])


def test_kubeconfig_allows_webhooks():
    assert load(["--authorization-mode=Webhook", "--kubeconfig=/k"]).settings.cluster.kubeconfig == "/k"


@pytest.mark.parametrize(
    ("uid", "runtime_dir", "expected"),
    [(0, "/u", "/run/nodeagent"), (7, "/u", "/u/nodeagent"), (7, "", "/tmp/nodeagent-7")],
)
def test_simulated_agent_uses_the_users_run_dir(monkeypatch, uid, runtime_dir, expected):
    monkeypatch.setattr(os, "geteuid", lambda: uid)
    monkeypatch.setenv("XDG_RUNTIME_DIR", runtime_dir)
    settings = load(["--simulated"]).settings
    assert places.user_run_dir() == expected
    assert (settings.mode, settings.socket_path) == ("simulate", f"{expected}/simulated.sock")
    assert settings.server.cert_dir == f"{expected}/simulated-pki"


@pytest.mark.parametrize(
    ("argv", "words"),
    [
        (["--max-pod=1"], "Did you mean --max-pods?"),
        (["--maxPods=1"], "Did you mean --max-pods?"),
        (["-config", "x"], "Did you mean --config?"),
        (["--imageMaximumGCAge=1h"], "Only a file can set imageMaximumGCAge"),
        (["--network-plugin=cni"], "was removed"),
        (["--max-pods"], "needs a value"),
        (["--fail-swap-on", "false"], "after '='"),
        (["--observe-only", "--simulated"], "cannot be combined"),
    ],
)
def test_malformed_command_line_is_a_usage_error(argv, words):
    with pytest.raises(UsageError) as error:
        load(argv)
    assert words in str(error.value)


def test_help_lists_every_flag():
    assert set(FLAGS) - set(flag_help().replace("[", " ").split()) == set()


def test_reload_applies_what_is_live_and_names_the_rest(files):
    argv = files("maxPods: 10\nport: 1000\nclusterDomain: a")
    before = load(argv)
    files("port: 2000\nmaxPods: 20\nnodeagent: {keepImages: [x]}\nstaticPodPath: /m")
    result = reload(before, argv)
    assert result.applied == ("clusterDomain", "maxPods", "nodeagent.keepImages")
    assert result.needs_restart == ("staticPodPath", "port")
    assert result.config.settings == replace(
        before.settings,
        pods=replace(before.settings.pods, max_pods=20, cluster_domain=""),
        image_gc=replace(before.settings.image_gc, keep=("x",)),
    )
    shown = result.config.configz["kubeletconfig"]
    assert (shown["maxPods"], shown["port"], "staticPodPath" in shown) == (20, 1000, False)
    assert (result.config.origin("maxPods"), result.config.origin("port")) == ("d/10.conf:4", "d/10.conf")

    again = reload(result.config, argv)
    assert (again.applied, again.needs_restart) == ((), ("staticPodPath", "port"))


def test_reload_follows_the_line_of_a_field_that_only_a_restart_could_change(files):
    argv = files("port: 1000")
    before = load(argv)
    files("maxPods: 20\nport: 1000")
    after = reload(before, argv).config
    assert (before.origin("port"), after.origin("port"), after.pending) == (
        "d/10.conf:3",
        "d/10.conf:4",
        None,
    )


def test_reload_of_a_bad_file_leaves_the_old_settings(files):
    argv = files("maxPods: 10")
    before = load(argv)
    files("maxPods: -1")
    with pytest.raises(Refusal, match=r"10\.conf:3: maxPods"):
        reload(before, argv)
    assert before.configz["kubeletconfig"]["maxPods"] == 10


def test_reload_says_that_withdrawing_anonymous_access_needs_a_restart(files):
    argv = files("authentication: {anonymous: {enabled: true}}")
    before = load(argv)
    files("")
    assert reload(before, argv).needs_restart == ("authentication.anonymous.enabled",)


def test_every_eviction_and_image_collection_field_reloads():
    names = [name for name in FIELDS if name.startswith("eviction") or "GC" in name]
    assert len(names) == 10
    assert all(FieldUse.RELOADED in FIELDS[name].use for name in names)


def test_sample_drop_ins_load_without_warnings():
    config = load(["--config-dir", str(Path(__file__).parents[3] / "configs/kubelet.conf.d")])
    assert config.warnings == ()
    assert config.settings.pods.static_path == "/etc/kubernetes/manifests"
    assert config.settings.image_gc.maximum_age == 7 * 86400


@pytest.mark.parametrize("written", ["/run/a.sock", "UNIX:///run/a.sock", "unix:///run/a.sock?b=c"])
def test_an_endpoint_is_spelt_as_grpc_wants_it(written):
    assert load([f"--container-runtime-endpoint={written}"]).settings.runtime_endpoint == "unix:///run/a.sock"


def test_a_mapped_address_is_listened_on_as_ipv4():
    server = load(["--address=::ffff:127.0.0.1", "--healthz-bind-address=::ffff:7f00:2"]).settings.server
    assert (server.address, server.healthz_address) == ("127.0.0.1", "127.0.0.2")
