"""Credential provider plugins: their configuration, whom they are asked for, and their cache."""

import asyncio
import json

import pytest
import yaml
from prometheus_client import CollectorRegistry

from nodeagent.cri.errors import RuntimeFailure
from nodeagent.host.children import ChildFailed
from nodeagent.images.credentials import parse_keyring
from nodeagent.images.holds import ImageHolds
from nodeagent.images.provider_config import TOKEN_GATE, load_providers
from nodeagent.images.providers import CredentialProviders
from nodeagent.images.puller import ImageError, ImagePuller
from nodeagent.images.service_accounts import PodIdentity
from nodeagent.model.event import Subject
from nodeagent.model.image_reference import parse_reference
from nodeagent.model.problem import Refusal
from nodeagent.sim.children import SimChildProcesses
from tests.support.images import POD, messages
from tests.support.providers import (
    HEADER,
    PLUGIN_VERSION,
    provider,
    provider_config,
    response,
    token_attributes,
)
from tests.support.sim import MINUTE, simulated

CONFIG, BIN = "/etc/providers", "/opt/providers"


def install(world, *names):
    world.configure(gates=frozenset({TOKEN_GATE}), pulls={"provider_config": CONFIG, "provider_bin_dir": BIN})
    world.files.make_directory(BIN)
    for name in names:
        world.files.write(f"{BIN}/{name}", b"", 0o755)


class Plugins:
    """Each gives `answers[name]`, or raises it, after a second."""

    def __init__(self, world):
        self.world, self.answers, self.asked, self.metrics = world, {}, [], CollectorRegistry()
        self.seconds = 1

    async def start(self, *entries, accounts=None):
        world, children = self.world, SimChildProcesses()
        install(world, *(entry["name"] for entry in entries))
        world.files.put(CONFIG, json.dumps(provider_config(*entries)))
        children.installed = {entry["name"]: self._program(entry["name"]) for entry in entries}
        config = await load_providers(world.host, world.settings.value)
        rest = world.host, world.clock, world.journal, self.metrics
        self.providers = CredentialProviders(config, accounts, children, *rest)
        return self

    def _program(self, name):
        async def run(arguments, stdin, variables):
            self.asked.append(json.loads(stdin) | {"args": list(arguments), "env": variables})
            await asyncio.sleep(self.seconds)
            if isinstance(answer := self.answers[name], Exception):
                raise answer
            return json.dumps(answer).encode()

        return run

    async def passwords(self, image, pod=POD):
        return [each.auth.password for each in await self.providers.lookup(pod, parse_reference(image))]


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"name": "../sh"}, r":4: providers\[0\].name: .* is not a file's name"),
        ({"name": "absent"}, "there is no /opt/providers/absent"),
        ({"name": "plain"}, "is not an executable file"),
        ({"apiVersion": "v1"}, r":5: providers\[0\].apiVersion: is missing or not supported"),
        ({"matchImages": []}, "needs at least one pattern"),
        ({"matchImages": ["a.test:*"]}, r":7: providers\[0\].matchImages\[0\]"),
        ({"matchImages": ["a.test/%zz"]}, "is not a pattern of images"),
        ({"matchImages": "a.test"}, "has the wrong type. Write a list"),
        ({"defaultCacheDuration": None}, "must be a duration"),
        ({"defaultCacheDuration": "-1s"}, "not negative"),
        ({"matchimages": ["a"]}, "no such field. Did you mean matchImages"),
        ({"env": [{"name": "KEY", "value": 31337}]}, r"env\[0\].value: has the wrong type"),
        ({"tokenAttributes": {}}, "(?s)Audience: a value.*cacheType.*requireServiceAccount"),
        (
            {"tokenAttributes": token_attributes(), "apiVersion": f"{PLUGIN_VERSION}beta1"},
            "tokenAttributes: is not available",
        ),
        (
            {"tokenAttributes": token_attributes(optionalServiceAccountAnnotationKeys=["a b", "c", "c"])},
            "(?s)not an annotation's key.*listed twice",
        ),
    ],
)
@simulated
async def test_a_mistake_is_refused_with_its_place(world, change, complaint):
    install(world, "p")
    world.files.put(f"{BIN}/plain", "")
    world.files.put(
        CONFIG, yaml.safe_dump(provider_config(provider("p", "a.test") | change), sort_keys=False)
    )
    with pytest.raises(Refusal, match=complaint) as raised:
        await load_providers(world.host, world.settings.value)
    assert all(each.source == CONFIG and each.line and each.remedy for each in raised.value.problems)
    assert "31337" not in str(raised.value)


@simulated
async def test_a_folder_is_read_by_name_and_may_not_name_a_provider_twice(world):
    install(world, "a", "b")

    def load():
        return load_providers(world.host, world.settings.value)

    with pytest.raises(Refusal, match="cannot be read"):
        await load()
    world.files.put(f"{CONFIG}/0.conf", "not read")
    with pytest.raises(Refusal, match="names no provider"):
        await load()
    windows = "\ufeff" + yaml.safe_dump(provider_config(provider("a", "https://a.test")), line_break="\r\n")
    world.files.put(f"{CONFIG}/2.yml", windows)
    world.files.put(f"{CONFIG}/1.json", json.dumps(provider_config(provider("b", "b.test"))))
    world.files.put(f"{CONFIG}/3.yaml", json.dumps(HEADER))
    config = await load()
    assert [each.name for each in config.providers] == ["b", "a"] and "matches no image" in str(
        *config.warnings
    )
    world.files.put(f"{CONFIG}/3.yaml", windows)
    with pytest.raises(Refusal, match=r"3\.yaml.*also called"):
        await load()


@simulated
async def test_only_providers_that_match_are_asked_and_the_longest_key_comes_first(world):
    env = [{"name": "KEY", "value": "v"}]
    plugins = await Plugins(world).start(
        provider("wide", "*.a.test", "docker.io", args=["get"], env=env), provider("team", "eu.a.test/team")
    )
    plugins.answers = {
        "wide": response({"*.a.test": "wide", "other.test": "no", "docker.io": "hub"}),
        "team": response({"eu.a.test/team": "team"}),
    }
    for image in ("a.test/app", "x.eu.a.test/app", "eu.a.test:5000/team/app"):
        assert await plugins.passwords(image) == []
    assert await plugins.passwords("busybox:1") == ["hub"]
    request = {"kind": "CredentialProviderRequest", "apiVersion": PLUGIN_VERSION, "args": ["get"]}
    assert plugins.asked == [request | {"image": "docker.io/library/busybox", "env": {"KEY": "v"}}]
    assert await plugins.passwords("eu.a.test/team/app:1") == ["team", "wide"]


@pytest.mark.parametrize(
    ("fields", "at_first", "in_all"),
    [
        ({"cacheKeyType": "Image"}, 3, 3),
        ({"cacheKeyType": "Registry"}, 2, 2),
        ({"cacheKeyType": "Global"}, 1, 1),
        ({"cacheKeyType": "Global", "cacheDuration": "1m"}, 1, 2),
        ({"cacheDuration": "0s"}, 4, 5),
    ],
)
@simulated
async def test_an_answer_is_kept_as_widely_and_as_long_as_it_says(world, fields, at_first, in_all):
    plugins = await Plugins(world).start(provider("p", "*.test"))
    plugins.answers["p"] = response({"*.test": "x"}, **fields)
    for image in ("a.test/one:1", "a.test/one:2", "a.test/two", "b.test/one"):
        assert await plugins.passwords(image) == ["x"]
    assert len(plugins.asked) == at_first
    for minutes, runs in ((9, in_all), (2, in_all + 1)):
        await asyncio.sleep(minutes * MINUTE)
        await plugins.passwords("a.test/one")
        assert len(plugins.asked) == runs


@simulated
async def test_pods_share_a_run_and_outlive_the_one_that_began_it(world):
    plugins = await Plugins(world).start(provider("p", "a.test", defaultCacheDuration="0s"))
    plugins.answers["p"] = response({"a.test": "x"})
    first, *others = (asyncio.create_task(plugins.passwords("a.test/app")) for _ in range(4))
    await asyncio.sleep(0.5)
    first.cancel()
    assert await asyncio.gather(*others) == [["x"]] * 3 and len(plugins.asked) == 2


@pytest.mark.parametrize(
    ("answer", "cause", "errors"),
    [
        (ChildFailed("p exited with status 1"), "exited with status 1", 1),
        ("hunter2", "no valid CredentialProviderResponse", None),
        (response({"a.test": "x"}, hunter2=1), "no valid CredentialProviderResponse", None),
        (response({"a.test": "x"}, cacheDuration="hunter2"), "no valid CredentialProviderResponse", None),
        (response({"a.test": "x"}, cacheKeyType="hunter2"), "cacheKeyType is not", None),
        (response({"a.test": "x"}, apiVersion="hunter2"), f"not in {PLUGIN_VERSION}", None),
    ],
)
@simulated
async def test_a_provider_that_fails_is_named_without_its_output_and_the_others_count(
    world, answer, cause, errors
):
    plugins = await Plugins(world).start(provider("p", "a.test"), provider("good", "a.test"))
    plugins.answers = {"p": answer, "good": response({"a.test": "good"})}
    assert await plugins.passwords("a.test/app") == ["good"]
    for told in (*messages(world, "CredentialProviderFailed"), str(*plugins.providers.problems())):
        assert cause in told and "hunter2" not in told
    sample = plugins.metrics.get_sample_value
    assert sample("kubelet_credential_provider_plugin_errors_total", {"plugin_name": "p"}) == errors
    assert sample("kubelet_credential_provider_plugin_duration_count", {"plugin_name": "p"}) == 1
    plugins.answers["p"] = response({"a.test": "mended"})
    assert await plugins.passwords("a.test/app") == ["mended", "good"] and not plugins.providers.problems()


@simulated
async def test_a_provider_comes_last_and_one_that_hangs_holds_up_no_other_pull(world, monkeypatch):
    plugins, tried = await Plugins(world).start(provider("p", "a.test")), []
    plugins.answers["p"], plugins.seconds = response({"a.test/app": "provider"}), 50

    async def refuse(reference, auth, *_):
        tried.append(auth and auth.password)
        raise RuntimeFailure("denied")

    def config_json(password):
        return json.dumps({"auths": {"a.test": {"username": "u", "password": password}}})

    monkeypatch.setattr(world.runtime, "pull_image", refuse)
    world.files.put(f"{world.settings.value.root_dir}/config.json", config_json("node"))
    rest = world.settings, world.clock, world.journal, plugins.metrics, plugins.providers
    puller = ImagePuller(world.runtime, world.host, ImageHolds(), *rest)

    async def pull(image):
        with pytest.raises(ImageError):
            async with puller.ready(
                POD, image, "Always", None, [parse_keyring(config_json("pod").encode(), True)]
            ):
                pass

    slow = asyncio.create_task(pull("a.test/app"))
    await asyncio.sleep(20)
    await pull("b.test/app")
    assert tried == [None] and "has not answered" in str(*plugins.providers.problems())
    await slow
    assert tried == [None, "pod", "node", "provider"]


class Accounts:
    """A pod's namespace stands for its service account."""

    async def identity(self, pod, audience, required, optional):
        return PodIdentity(pod.namespace, (("role", "r"),), f"token-{pod.name}") if pod.namespace else None


@pytest.mark.parametrize(("cache_type", "runs"), [("ServiceAccount", "ac"), ("Token", "abc")])
@simulated
async def test_credentials_for_one_service_account_or_token_go_to_no_other(world, cache_type, runs):
    entry = provider("p", "a.test", tokenAttributes=token_attributes(cacheType=cache_type))
    plugins = await Plugins(world).start(entry, accounts=Accounts())
    plugins.answers["p"] = response({"a.test": "x"}, cacheKeyType="Global")
    for name, account in ("a1", "a1", "b1", "c2"):
        assert await plugins.passwords("a.test/app", Subject("Pod", name, account)) == ["x"]
    assert await plugins.passwords("a.test/app", Subject("Pod", "static")) == []
    assert [request["serviceAccountToken"] for request in plugins.asked] == [f"token-{name}" for name in runs]
    assert plugins.asked[0]["serviceAccountAnnotations"] == {"role": "r"}

    plugins.answers["p"] = response({"a.test": "token-d"})
    echoed = await plugins.passwords("a.test/app", Subject("Pod", "d", "3"))
    assert echoed == (["token-d"] if cache_type == "Token" else [])
