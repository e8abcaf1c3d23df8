import base64
import json

import pytest

from nodeagent.images.credentials import read_keyring
from nodeagent.model.image_reference import parse_reference
from nodeagent.sim.clock import SimClock, run_simulated
from nodeagent.sim.host import SimHost
from tests.support.sim import simulated

ROOT = "/var/lib/kubelet"
FIRST = f"{ROOT}/config.json"
SECRET = "s3:cret"


@pytest.fixture
def host(monkeypatch):
    monkeypatch.setenv("HOME", "/root")
    return SimHost(SimClock())


def config(*registries):
    """Each entry's user name is its key."""
    return json.dumps({"auths": {key: {"username": key, "password": SECRET} for key in registries}}, indent=1)


def keyring(host):
    return run_simulated(read_keyring(host, ROOT))


def users(host, image):
    return [auth.username for auth in keyring(host).lookup(parse_reference(image))]


@pytest.mark.parametrize(
    ("key", "image", "matches"),
    [
        ("r.example", "r.example/app", True),
        ("https://r.example/v2/", "r.example/app", True),
        ("http://r.example/v1/team", "r.example/team/app", True),
        ("r.example/team", "r.example/other/app", False),
        ("r.example", "r.example:5000/app", False),
        ("r.example:5000", "r.example:5000/app", True),
        ("*.example", "r.example/app", True),
        ("*.example", "a.r.example/app", False),
        ("r.example", "r.example.org/app", False),
        ("[::1]:5000", "[::1]:5000/app", True),
        ("https://index.docker.io/v1/", "busybox", True),
        ("docker.io", "team/app", True),
        ("https://index.docker.io/v1/", "localhost/app", False),
    ],
)
def test_credentials_go_only_to_the_registry_that_they_name(host, key, image, matches):
    host.files.put(FIRST, config(key))
    assert users(host, image) == ([key] if matches else [])


def test_the_most_specific_entry_is_tried_first(host):
    host.files.put(FIRST, config("*.example", "r.example/team", "r.example"))
    assert users(host, "r.example/team/app") == ["r.example/team", "r.example", "*.example"]


def test_the_first_file_wins_and_the_old_format_comes_last(host):
    host.files.put("/root/.dockercfg", json.dumps({"r.example": {"username": "old", "password": "x"}}))
    assert users(host, "r.example/app") == ["old"]
    host.files.put("/root/.docker/config.json", config("r.example"))
    assert users(host, "r.example/app") == ["r.example"]
    host.files.put(FIRST, config("other.example"))
    assert users(host, "r.example/app") == []


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("padding", ["", "="])
def test_the_auth_field_is_read_however_the_file_was_saved(host, encoding, padding):
    auth = base64.b64encode(f"bob:{SECRET}".encode()).decode().rstrip("=") + padding
    host.files.put(FIRST, f'{{"auths":\r\n{{"r.example": {{"auth": "{auth}"}}}}}}\r\n'.encode(encoding))
    [found] = keyring(host).lookup(parse_reference("r.example/app"))
    assert (found.username, found.password) == ("bob", SECRET)


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        (f'{{"auths": {{\n"r.example": {{\n"password": {SECRET}}}}}}}', 3, "not JSON"),
        (f'{{"auths": {{\n"r.example": {{"auth": "{SECRET}"}}}}}}', 2, "base64"),
        (f'{{"auths": {{\n"https://me:{SECRET}@r.example": "{SECRET}"}}}}', 2, "must be an object"),
        ('{"auths": {\n"r.example": {"password": 5}}}', 2, "must be strings"),
        ('{\n"auths": [1]}', 2, "keyed by registry"),
        ("[]", 1, "JSON object"),
        ("", 1, "not JSON"),
        (b'{\n"\xff"}', 2, "UTF-8"),
        ("[" * 500_000, 0, "too deeply"),
    ],
    ids=lambda value: str(value)[:16],
)
def test_a_broken_file_is_named_with_line_and_cause_and_the_next_is_used(host, text, line, cause):
    host.files.put(FIRST, text)
    host.files.put("/.docker/config.json", config("r.example"))
    [problem] = keyring(host).problems
    assert (problem.source, problem.line) == (FIRST, line)
    assert cause in problem.message and SECRET not in str(problem)
    assert users(host, "r.example/app") == ["r.example"]


def test_a_credential_helper_is_reported_as_not_run(host):
    host.files.put(FIRST, '{"auths": {"r.example": {}},\n"credsStore": "pass"}')
    [problem] = keyring(host).problems
    assert (problem.field, problem.line, users(host, "r.example/app")) == ("credsStore", 2, [])


@simulated
async def test_a_home_folder_that_hangs_is_named_and_the_next_file_is_used(world, monkeypatch):
    monkeypatch.setenv("HOME", "/home/far")
    world.files.put("/.docker/config.json", config("r.example"))
    world.host.hang("/home/far")
    found = await read_keyring(world.host, ROOT)
    assert [auth.username for auth in found.lookup(parse_reference("r.example/app"))] == ["r.example"]
    [problem] = found.problems
    assert problem.source == "/home/far/.docker/config.json" and "does not answer" in problem.message
