import pytest

from nodeagent.model.image_reference import normalise, parse_reference

HEX = "ab" * 32
DIGEST = f"sha256:{HEX}"


@pytest.mark.parametrize(
    ("written", "listed"),
    [
        ("busybox", "docker.io/library/busybox:latest"),
        ("busybox:1.36", "docker.io/library/busybox:1.36"),
        ("team/app", "docker.io/team/app:latest"),
        ("docker.io/busybox", "docker.io/library/busybox:latest"),
        ("index.docker.io/team/app:V1", "docker.io/team/app:V1"),
        ("localhost/app", "localhost/app:latest"),
        ("localhost:5000", "docker.io/library/localhost:5000"),
        ("host:5000/a/b__c--d.e", "host:5000/a/b__c--d.e:latest"),
        ("Registry/app", "Registry/app:latest"),
        ("[::1]:5000/app:1", "[::1]:5000/app:1"),
        (f"busybox@{DIGEST}", f"docker.io/library/busybox@{DIGEST}"),
        (f"r.example/app:1@{DIGEST}", f"r.example/app@{DIGEST}"),
        (DIGEST, DIGEST),
    ],
)
def test_a_reference_becomes_the_name_that_a_runtime_lists(written, listed):
    assert normalise(written) == listed


@pytest.mark.parametrize(
    ("written", "cause"),
    [
        ("BusyBox", r"repository name \(library/BusyBox\) must be lowercase"),
        (HEX, "64-byte hexadecimal"),
        ("app@sha256:abc", "a digest is"),
        ("r.example/" + "a" * 256, "255 characters"),
        ("a" * 100_000 + "!", "1024 characters"),
        *[
            (text, "invalid reference format")
            for text in (
                "",
                " app",
                "app\n",
                "app:",
                "app:-1",
                "a//b",
                "a/",
                "http://r/app",
                "app:é",
                "a___b",
            )
        ],
    ],
    ids=lambda value: value[:20],
)
def test_an_invalid_reference_is_refused_with_the_cause(written, cause):
    with pytest.raises(ValueError, match=cause):
        parse_reference(written)
