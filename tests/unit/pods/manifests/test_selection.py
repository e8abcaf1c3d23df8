from hypothesis import given
from hypothesis import strategies as st

from nodeagent.model.problem import Problem
from nodeagent.pods.manifests.decode import static_pod
from nodeagent.pods.manifests.directory import ManifestFile
from nodeagent.pods.manifests.selection import Selection
from tests.support.pods import NODE_NAME, SEEN, manifest

PATHS = ("/m/a.yaml", "/m/b.yaml", "/m/c.yaml", "/m/a.yaml.bak")
BROKEN = ManifestFile(problems=(Problem("broken"),), rejected=True)
READINGS = [
    (path, ManifestFile(static_pod(manifest(name, {"uid": uid}), path, NODE_NAME, SEEN)))
    for path in PATHS
    for name in ("x", "y", "z")
    for uid in ("one", "two")
] + [(path, reading) for path in PATHS for reading in (None, None, BROKEN)]


@given(st.lists(st.tuples(st.sampled_from(READINGS), st.sampled_from([0, 1, 3])), max_size=25))
def test_looking_at_what_changed_gives_what_looking_at_everything_does(changes):
    whole, partial, files, published, now = Selection(()), Selection(()), {}, {}, 0
    for (path, reading), pause in changes:
        now += pause
        files = {name: each for name, each in (files | {path: reading}).items() if each}
        whole.update(files, now)
        only = {path, *partial.settling}
        for uid in partial.update({name: files[name] for name in only & files.keys()}, now, only):
            published[uid] = partial.wanted_pod(uid)
        assert (partial.wanted, partial.reports) == (whole.wanted, whole.reports)
        assert partial.next_deadline == whole.next_deadline
        wanted = {pod.uid: pod for pod in whole.wanted.values()}
        assert {uid: pod for uid, pod in published.items() if pod} == wanted
