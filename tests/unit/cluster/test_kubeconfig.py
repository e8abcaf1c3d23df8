import base64

import pytest

from nodeagent.cluster.auth.credentials import Credentials
from nodeagent.cluster.auth.kubeconfig import load_kubeconfig
from nodeagent.host.proxy import proxy_from_environment
from nodeagent.model.problem import Refusal
from nodeagent.sim.children import SimChildProcesses
from tests.support.certificates import Authority
from tests.support.sim import simulated

PATH = "/etc/kubernetes/kubelet.conf"
SECRET = "s3cr3t"
TEMPLATE = """\
current-context: here
contexts:
- name: here
  context: {{cluster: one, user: node}}
clusters:
- name: one
  cluster:
    {cluster}
users:
- name: node
  user:
    {user}
"""
SERVER = "server: https://10.0.0.1:6443"
V1 = "apiVersion: client.authentication.k8s.io/v1"


def text(cluster=SERVER, user=f"token: {SECRET}"):
    return TEMPLATE.format(cluster=cluster.replace("\n", "\n    "), user=user.replace("\n", "\n    "))


async def identity(world, content):
    world.files.make_directory("/etc/kubernetes")
    world.files.write(PATH, content.encode())
    credentials = Credentials(world.host, world.clock, SimChildProcesses())
    await credentials.use(load_kubeconfig(world.files, PATH))
    return await credentials.current()


@pytest.mark.parametrize(
    ("content", "line", "field", "cause"),
    [
        ("- a list\n", 1, "", "not a kubeconfig"),
        (text().replace("current-context: here", "current-context: there"), 1, "current-context", "'here'"),
        (text().replace("user: node}", "user: nobody}"), 4, "contexts[0].context.user", "no user named"),
        (text("server: ftp://x"), 8, "clusters[0].cluster.server", "https://10.0.0.1:6443"),
        (text("server: https://x:port"), 8, "clusters[0].cluster.server", "not an http"),
        (text(f"server: https://me:{SECRET}@x"), 8, "clusters[0].cluster.server", "not an http"),
        (text("server: 6443"), 8, "clusters[0].cluster.server", "must be text"),
        (
            text(f"{SERVER}\ncertificate-authority: ca.crt"),
            9,
            "certificate-authority",
            "/etc/kubernetes/ca.crt",
        ),
        (text(f"{SERVER}\ncertificate-authority-data: YWJj"), 9, "-data", "no PEM certificate"),
        (
            text(user=f"client-certificate-data: YWJj\nclient-key-data: {SECRET}!"),
            13,
            "key-data",
            "not base64",
        ),
        (text(user="client-certificate-data: YWJj\nclient-key-data: YWJj"), 12, "-data", "not a usable pair"),
        (text(user="client-certificate: a.crt"), 12, "client-certificate", "has no key"),
        (text(user=f'token: "{SECRET}\\nHost: x"'), 12, "token", "one word"),
        (text(user="auth-provider: {name: oidc}"), 12, "auth-provider", "not supported"),
        (text(user=f"password: {SECRET}\ntoken: t"), 12, "password", "together with a token"),
        (text(user="as-groups: [admins]"), 12, "as-groups", "needs a user"),
        (text(user='as: "me\\nHost: x"'), 12, "as", "cannot be sent"),
        (text(user="exec: {apiVersion: v1alpha1, command: x}"), 12, "exec.apiVersion", "v1beta1"),
        (text(user=f"exec: {{{V1}, command: x, interactiveMode: Always}}"), 12, "Mode", "terminal"),
        (text(user=f"exec: {{{V1}, command: x, args: [1]}}"), 12, "args[0]", "must be text"),
        (text(user=f'token: "{SECRET}'), 13, "", ""),
    ],
)
@simulated
async def test_a_mistake_is_named_by_file_line_and_field_and_shows_no_secret(
    world, content, line, field, cause
):
    with pytest.raises(Refusal) as refusal:
        await identity(world, content)
    (problem,) = refusal.value.problems
    assert (problem.source, problem.line) == (PATH, line)
    assert problem.field.endswith(field)
    assert cause in str(problem)
    assert SECRET not in str(problem)


@simulated
async def test_files_beside_the_kubeconfig_and_inline_data_give_the_same(world):
    authority = Authority()
    pair = authority.issue("node")
    world.files.make_directory("/etc/kubernetes/pki")
    world.files.write("/etc/kubernetes/pki/ca.crt", authority.pem)
    world.files.write("/etc/kubernetes/pair.pem", pair)
    files = text(
        f"{SERVER}\ncertificate-authority: pki/ca.crt", "client-certificate: pair.pem\nclient-key: pair.pem"
    )
    ca, both = (base64.b64encode(data).decode() for data in (authority.pem, pair))
    inline = text(
        f"{SERVER}\ncertificate-authority-data: {ca}",
        f"client-certificate-data: {both}\nclient-key-data: {both}",
    )
    from_files, from_data = await identity(world, files), await identity(world, inline)
    assert from_files.secrets == from_data.secrets
    assert from_files.secrets.key == pair
    assert "PRIVATE" not in repr(from_data)


@simulated
async def test_a_file_from_windows_reads_the_same(world):
    found = await identity(
        world, "\ufeff" + text("server: 10.0.0.1:6443/\ninsecure-skip-tls-verify: true").replace("\n", "\r\n")
    )
    assert (found.config.server, found.secrets.token) == ("https://10.0.0.1:6443", SECRET.encode())
    assert SECRET not in repr(found)


@pytest.mark.parametrize(
    ("server", "no_proxy", "is_proxied"),
    [
        ("https://10.0.0.1:6443", "", True),
        ("http://10.0.0.1", "", False),
        ("https://localhost", "", False),
        ("https://127.0.0.2", "", False),
        ("https://[::1]:6443", "", False),
        ("https://10.0.0.1", "*", False),
        ("https://10.0.0.1", "a.test, 10.0.0.0/8", False),
        ("https://10.0.0.1", "10.1.0.0/16,fd00::/8,bad/range,0.1", True),
        ("https://10.0.0.1:6443", "10.0.0.1:6443", False),
        ("https://10.0.0.1:6443", "10.0.0.1:443", True),
        ("https://[fd00::1]", "fd00:0::1", False),
        ("https://[fd00::1]", "[fd00::1]:443", False),
        ("https://API.a.test", "A.test", False),
        ("https://a.test", "a.test:443", False),
        ("https://a.test", ".a.test,*.a.test", True),
        ("https://api.a.test", "*.a.test", False),
        ("https://data.test", "a.test", True),
    ],
)
def test_the_environment_names_a_proxy_and_its_exceptions(server, no_proxy, is_proxied):
    _, url = proxy_from_environment(server, {"https_proxy": "proxy:3128", "NO_PROXY": no_proxy})
    assert url == ("http://proxy:3128" if is_proxied else "")


@simulated
async def test_a_proxy_that_cannot_be_used_is_refused_unless_the_file_names_another(world, monkeypatch):
    monkeypatch.setattr("os.environ", {"HTTPS_PROXY": f"socks5://me:{SECRET}@proxy"})
    with pytest.raises(Refusal, match="HTTPS_PROXY") as refusal:
        await identity(world, text())
    assert SECRET not in str(refusal.value)
    config = (await identity(world, text(f"{SERVER}\nproxy-url: http://other"))).config
    assert (config.proxy, config.environment_proxy) == ("http://other", "")
