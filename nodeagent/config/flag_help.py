"""The flags' part of `nodeagent --help`."""

import textwrap

from nodeagent.config import places
from nodeagent.config.fields import FLAGS, ConfigField, FieldUse

_SUMMARIES = {
    "--config FILE": "a KubeletConfiguration file",
    "--config-dir DIR": "drop-ins (*.conf) to merge over it, in order of name",
    "--observe-only": "report and plan, but change nothing; ports move up by 10000",
    "--simulated": "use a simulated runtime and host: no root, no containerd",
    "--take-over": "adopt the pods that a stopped kubelet has left, and restart none",
    "--dry-run": "with --take-over: say what would be adopted, and exit",
    "--root-dir DIR": f"pod directories (default {places.ROOT_DIR})",
    "--state-dir DIR": "the agent's own records (default ROOT-DIR/nodeagent)",
    "--socket PATH": "the socket that commands use (default STATE-DIR/agent.sock)",
    "--cert-dir DIR": f"the self-signed certificate (default {places.CERT_DIR})",
    "--hostname-override NAME": "the node's name (default: the host name)",
    "--node-ip IP[,IP]": "the node's address, or one of each family",
    "--node-labels KEY=VALUE,...": "the node's labels",
    "--kubeconfig FILE": "the cluster that the node belongs to",
    "--bootstrap-kubeconfig FILE": "credentials with which to ask for a client certificate",
    "--cloud-provider external": "a cloud controller manager initializes the Node, and owns its addresses",
    "--image-credential-provider-config PATH": "plugins for registry credentials: a file or a directory",
    "--image-credential-provider-bin-dir DIR": "where their programs are",
    "--lock-file FILE": "wait for a lock on it before starting",
    "--exit-on-lock-contention": "exit when another program opens that file",
    "--runtime-cgroups PATH": "the runtime's cgroup, which /stats/summary then shows",
    "--seccomp-default": "give pods that name no seccomp profile the runtime's default",
    "--maximum-dead-containers-per-container N": "dead containers to keep (default 1; negative: all)",
    "--version": "print the version",
    "--help": "print this text",
}
_PLACEHOLDERS = {
    "bool": "[=false]",
    "duration": " DURATION",
    "gates": " GATE=BOOL,...",
    "int32": " N",
    "int64": " N",
    "ip": " IP",
    "map": " KEY=VALUE,...",
    "path": " PATH",
    "strings": " A,B,...",
    "uint32": " N",
}


def flag_help() -> str:
    acted_on = [field for field in FLAGS.values() if FieldUse.ACTED_ON in field.use and not field.flag_only]
    accepted = " ".join(sorted(flag for flag, field in FLAGS.items() if FieldUse.ACTED_ON not in field.use))
    return "\n".join(
        [
            "flags:",
            *(f"  {usage:<28}  {summary}" for usage, summary in _SUMMARIES.items()),
            "",
            "kubelet flags that override a field of the files:",
            *sorted(map(_field_line, acted_on)),
            "",
            "kubelet flags that are checked, but not acted on:",
            textwrap.fill(accepted, 100, initial_indent="  ", subsequent_indent="  ", break_on_hyphens=False),
        ]
    )


def _field_line(field: ConfigField) -> str:
    return f"  {field.flag + _PLACEHOLDERS.get(field.type, ' TEXT'):<40}  {field.name}"
