"""Prints docs/differences.md from the list: python -m tests.support.parity.page > docs/differences.md"""

from tests.support.parity import differences

# The files of the list, in the page's order.
TITLES = {
    "not-built": "Not built",
    "the-machine": "The machine",
    "configuration": "Configuration",
    "manifests-and-admission": "Manifests and admission",
    "pod-setup": "Pod set-up",
    "running-pods": "Running pods",
    "events": "Events",
    "volumes-and-logs": "Volumes and logs",
    "images": "Images",
    "eviction": "Eviction",
    "monitoring": "Monitoring",
    "access": "Access",
    "node": "The Node",
    "in-a-cluster": "In a cluster",
}
_INTRODUCTION = """\
# Differences from the kubelet

These are the known differences from kubelet 1.34.3; [parity.md](parity.md) says how others are looked for.
nodeagent differs where the kubelet harms its user, or to add an explanation.
Throughout, what the kubelet passes over in silence (a typo, a skipped file, a
field without effect) gets a warning with the file, line and remedy, and the log is worded differently.

{run} of these {all} rows have a case that was run on both agents. The others are marked **Not run**, and what
they say of the kubelet comes from its source. "May" marks a fault that depends on timing.

This page is generated from [the list](../tests/cases/differences/), which has each row's case and both
results. `sudo scripts/parity differences [ID or section...]` runs the cases again.
"""
_NOT_BUILT = """\
A setting for one of these is checked and shown in `/configz`, with a warning that it has no effect. A pod
that asks for one stays `Pending` as `UnsupportedFeature`; [pod fields](pod-fields.md) has each field. Each
row's case tries one of its items.
"""


def page(sections):
    entries = [entry for section in sections.values() for entry in section]
    parts = [_INTRODUCTION.format(run=sum(not entry.not_run for entry in entries), all=len(entries))]
    for name in sorted(sections, key=list(TITLES).index):
        if sections[name]:
            parts += [f"## {TITLES[name]}\n", *_body(name, sections[name])]
    return "\n".join(parts)


def _body(name, entries):
    if name == "not-built":
        rows = [(entry.case, entry.nodeagent, _why(entry), entry.remedy) for entry in entries]
        return [_NOT_BUILT, _table(("Area", "Missing", "Why", "What to do"), rows)]
    rows = [(entry.case, entry.kubelet, entry.nodeagent, _why(entry)) for entry in entries]
    return [_table(("Case", "Kubelet", "nodeagent", "Why"), rows)]


def _why(entry):
    return (
        f"{entry.reason.strip().rstrip('.')}. **Not run:** {entry.not_run}" if entry.not_run else entry.reason
    )


def _table(heads, rows):
    return "".join([_row(heads), "|---" * len(heads) + "|\n", *map(_row, rows)])


def _row(cells):
    return "| " + " | ".join(" ".join(cell.split()).replace("|", "\\|") for cell in cells) + " |\n"


if __name__ == "__main__":
    print(page(differences.sections()), end="")
