"""What a pod reads about itself, in variables and in files."""

_ANYWHERE = (
    "metadata.name",
    "metadata.namespace",
    "metadata.uid",
    "metadata.labels['app']",
    "metadata.labels['absent']",
    "metadata.annotations['example.com/Text']",
    "metadata.annotations['kubernetes.io/config.source']",
)
IN_FILES = (*_ANYWHERE, *("metadata.labels", "metadata.annotations") * 3)
IN_VARIABLES = (
    *_ANYWHERE,
    "spec.nodeName",
    "spec.serviceAccountName",
    "status.hostIP",
    "status.hostIPs",
    "status.podIP",
    "status.podIPs",
)


def field(draft, paths):
    return {"fieldRef": {"fieldPath": draft.choice(paths)}}


def resource(draft, named):
    """Every pod has a container "main"."""
    name = draft.pick("cpu", "memory", "ephemeral-storage")
    divisors = ("1m", "1") if name == "cpu" else ("1", "1k", "1Mi", "1G", "1Ei")
    selector = {"resource": f"{draft.pick('limits', 'requests')}.{name}"} | draft.some(0.6, divisor=divisors)
    return {"resourceFieldRef": selector | ({"containerName": "main"} if named else {})}
