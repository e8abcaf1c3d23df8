"""Prints docs/pod-fields.md from the decoder's table: python scripts/pod_fields.py > docs/pod-fields.md"""

from nodeagent.pods.manifests.fields import TYPES

INTRODUCTION = """\
# Pod fields

Every field of a Pod in Kubernetes 1.34, and what nodeagent does with it. This page is generated from
`nodeagent/pods/manifests/fields.txt`, the table that the decoder itself uses.

| Handling | Meaning |
|---|---|
| supported | It acts as under the kubelet. |
| refused | The pod does not run. It stays `Pending`, with the reason `UnsupportedFeature` and the remedy. |
| ignored | The pod runs, `/pods` shows the field, and a warning says that it has no effect. |
| gate | Ignored unless that [feature gate](gated-fields.md) is turned on. |
| static: rejected | It refers to an API object, so a static pod's [manifest](manifests.md) is rejected. |
| static: ignored | In a static pod's manifest it has no effect, and a warning says so. |

A field that is not listed is ignored with a warning, and a pod of a cluster may have
[newer values](cluster-pods.md#a-newer-api-server). As in the API, `null` means "not set".
So do `0`, `false` and `""`, except for the types marked `*`.
"""
INNER = """\
## Inside refused and ignored fields

These are handled like the field that contains them. Only their types are checked.

| Object | Fields |
|---|---|"""


def is_inner(name):
    return all(field.fate == "inherited" for field in TYPES[name].values())


def type_cell(field):
    name = " or ".join(field.type.split("|"))
    if field.type in TYPES and not is_inner(field.type):
        name = f"[{name}](#{name.lower()})"
    shape = {"one": "", "list": "list of ", "map": "map of "}[field.shape]
    return shape + name + "\\*" * field.keeps_zero + ", required" * field.required


def row(name, field):
    fate = f"gate {field.gate}" if field.gate else field.fate
    if field.static_fate:
        fate += f"; static: {field.static_fate}"
    default = "" if field.default in (None, "", {}) else f"`{field.default}`".replace("True", "true")
    note = field.note.replace("<", "&lt;")
    return f"| `{name}` | {type_cell(field)} | {default} | {fate} | {note} |"


def page():
    lines = [INTRODUCTION]
    for name, fields in TYPES.items():
        if not is_inner(name):
            lines += [
                f"## {name}",
                "",
                "| Field | Type | Default | Handling | Note |",
                "|---|---|---|---|---|",
            ]
            lines += [*(row(*entry) for entry in fields.items()), ""]
    lines.append(INNER)
    for name in filter(is_inner, TYPES):
        lines.append(f"| {name} | {', '.join(f'`{field}`' for field in TYPES[name])} |")
    return "\n".join(lines)


if __name__ == "__main__":
    print(page())
