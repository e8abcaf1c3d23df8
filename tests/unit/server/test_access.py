import pytest
from msgspec.structs import replace

from nodeagent.config.settings import ServerSettings
from nodeagent.model.caller import Caller
from nodeagent.server.access import Attempt, decide, subresources, verb

CLOSED = ServerSettings()  # the defaults with --config
BY_DEFAULT = ServerSettings(anonymous=True)  # and without
OPENED = ServerSettings(anonymous=True, anonymous_chosen=True, read_only_port_chosen=True)
NO_DEBUGGING = replace(OPENED, debugging_handlers=False)
ADMIN = Caller("admin")

# fmt: off
CALLERS = [
    ("socket", None, replace(CLOSED, debugging_handlers=False)),
    ("tls", ADMIN, CLOSED),
    ("tls", None, CLOSED),
    ("tls", None, BY_DEFAULT),
    ("tls", None, OPENED),
    ("tls", ADMIN, NO_DEBUGGING),
    ("read-only", None, BY_DEFAULT),
    ("read-only", None, OPENED),
    ("healthz", None, OPENED),
]
STATUSES = {  # one column for each caller above
    "/healthz":              (200, 200, 401, 200, 200, 200, 200, 200, 200),
    "/healthz/ping":         (200, 200, 401, 200, 200, 200, 200, 200, 200),
    "/metrics":              (200, 200, 401, 200, 200, 200, 200, 200, 404),
    "/metrics/resource":     (200, 200, 401, 200, 200, 200, 200, 200, 404),
    "/stats/summary":        (200, 200, 401, 200, 200, 200, 200, 200, 404),
    "/pods":                 (200, 200, 401, 403, 200, 200, 403, 200, 404),
    "/pods/":                (200, 200, 401, 403, 200, 200, 403, 200, 404),
    "/configz":              (200, 200, 401, 403, 200, 404, 404, 404, 404),
    "/checkpoint/a/b/c":     (200, 200, 401, 403, 200, 404, 404, 404, 404),
    "/containerLogs/a/b/c":  (200, 200, 401, 403, 200, 405, 405, 405, 404),
    "/exec/a/b/c":           (200, 200, 401, 403, 200, 405, 405, 405, 404),
    "/nodeagent/v1/status":  (200, 200, 401, 403, 200, 405, 404, 404, 404),
    "/nodeagent/v1/gc":      (200, 403, 401, 403, 403, 403, 404, 404, 404),
    "/nodeagent/v1/retry":   (200, 403, 401, 403, 403, 403, 404, 404, 404),
    "/metricsandmore":       (200, 200, 401, 403, 200, 200, 404, 404, 404),
}
# fmt: on


def status(attempt, settings):
    denial = decide(attempt, settings)
    return denial.status if denial else 200


@pytest.mark.parametrize("path", STATUSES)
def test_who_may_ask_for_what(path):
    found = tuple(status(Attempt(listener, path, caller), settings) for listener, caller, settings in CALLERS)
    assert found == STATUSES[path]


@pytest.mark.parametrize("listener", ["socket", "tls"])
@pytest.mark.parametrize(
    ("origin", "expected"),
    [
        ("", 200),
        ("https://Node:10250", 200),
        ("https://node", 403),
        ("https://elsewhere.example", 403),
        ("null", 403),
        ("http://[", 403),
    ],
)
def test_an_anonymous_upgrade_from_a_foreign_origin_is_refused(listener, origin, expected):
    attempt = Attempt(listener, "/exec/a/b/c", upgrade=True, origin=origin, host="node:10250")
    assert status(attempt, OPENED) == expected


@pytest.mark.parametrize("path", ["/exec/a/b/c", "/attach/a/b/c", "/portForward/a/b", "/run/a/b/c"])
def test_an_authenticated_caller_may_name_any_origin(path):
    attempt = Attempt("tls", path, upgrade=True, origin="https://api-server:6443", host="node:10250")
    assert (status(replace(attempt, caller=ADMIN), OPENED), status(attempt, OPENED)) == (200, 403)


@pytest.mark.parametrize("path", ["/run/a/b/c", "/checkpoint/a/b/c"])
def test_a_page_from_another_origin_may_not_run_a_command(path):
    attempt = Attempt("tls", path, origin="https://elsewhere.example", host="node:10250")
    assert status(attempt, OPENED) == 403


@pytest.mark.parametrize(
    ("method", "path", "needs"),
    [
        ("GET", "/metrics/resource", "get metrics"),
        ("GET", "/metricsandmore", "get proxy"),
        ("POST", "/stats/summary", "create stats"),
        ("POST", "/checkpoint/a/b/c", "create checkpoint"),
        ("HEAD", "/pods/", "get pods proxy"),
        ("GET", "/healthz/ping", "get healthz proxy"),
        ("GET", "/configz", "get configz proxy"),
        ("GET", "/containerLogs/a/b/c", "get proxy"),
        ("GET", "/nodeagent/v1/status", "get proxy"),
        ("GET", "/exec/a/b/c", "create proxy"),
        ("GET", "/attach/a/b/c", "create proxy"),
        ("GET", "/portForward/a/b", "create proxy"),
        ("TRACE", "/", "create proxy"),
    ],
)
def test_the_rights_that_a_request_needs(method, path, needs):
    assert [verb(method, path), *subresources(path, ServerSettings())] == needs.split()


def test_without_fine_grained_rights_the_pod_list_needs_proxy():
    coarse = ServerSettings(fine_grained_rights=False)
    assert (subresources("/pods", coarse), subresources("/metrics", coarse)) == (("proxy",), ("metrics",))
