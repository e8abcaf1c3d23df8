"""A container's variables, and `$(NAME)` references to them."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress

from nodeagent.model.pod import Container, EnvVar, FileKeyRef, Reference
from nodeagent.pods.context import PodContext
from nodeagent.pods.downward import field_value, resource_value
from nodeagent.pods.references import DataKind, either, missing_key

# The most that Linux passes to a new program. Forty variables that each double the last would fill memory.
MAX_EXPANSION = 6 << 20
_REFERENCE = re.compile(r"\$\$|\$\(([^)]*)(\))?")


class Expander:
    """Raises ValueError."""

    def __init__(self, variables: dict[str, str]) -> None:
        self.variables = variables
        self._expanded = 0

    def expand(self, text: str) -> str:
        """`$$` is a plain `$`, and a reference to an unknown name stays as written."""
        return _REFERENCE.sub(self._replace, text)

    def expand_strictly(self, text: str) -> str:
        """For a path, where an unknown or empty variable would quietly choose another folder."""
        missing = {
            each[1] for each in _REFERENCE.finditer(text) if each[2] and not self.variables.get(each[1])
        }
        if missing:
            raise ValueError(f"missing value for {', '.join(sorted(missing))}; set it in the container's env")
        return self.expand(text)

    def _replace(self, match: re.Match[str]) -> str:
        if not match[2]:  # an escape, or a bracket that never closes
            return match[0].replace("$$", "$")
        value = self.variables.get(match[1], match[0])
        self._expanded += len(value)
        if self._expanded > MAX_EXPANSION:
            raise ValueError(f"$(...) references expand to over {MAX_EXPANSION >> 20} MiB; use fewer")
        return value


class Environment(Expander):
    """Of Services' variables, envFrom and env, the later wins. A variable sees only those before it."""

    def __init__(
        self,
        context: PodContext,
        container: Container,
        pod_ips: Sequence[str],
        from_files: Mapping[FileKeyRef, str] = {},
    ) -> None:
        super().__init__(dict(context.references.service_variables()))
        self._context, self._from_files = context, from_files
        self.holds_secrets = bool(from_files)
        for source in container.env_from:
            for kind, reference in either(source.config_map_ref, source.secret_ref):
                for key, value in (self._read(kind, reference) or {}).items():
                    self.variables[source.prefix + key] = _text(value, key, kind, reference)
        for variable in container.env:
            try:
                if (text := self._value(variable, container, pod_ips)) is not None:
                    self.variables[variable.name] = text
            except ValueError as error:
                raise ValueError(f"{error} (env {variable.name})") from error

    def _value(self, variable: EnvVar, container: Container, pod_ips: Sequence[str]) -> str | None:
        source, pod, node = variable.value_from, self._context.pod, self._context.node
        if variable.value or source is None:
            return self.expand(variable.value)
        if source.field_ref:
            return field_value(source.field_ref.field_path, pod, node, pod_ips)
        if source.resource_field_ref:
            return resource_value(source.resource_field_ref, pod, node, container)
        if source.file_key_ref:
            return self._from_files.get(source.file_key_ref)
        for kind, reference in either(source.config_map_key_ref, source.secret_key_ref):
            value = (self._read(kind, reference) or {}).get(reference.key)
            if value is None and not reference.optional:
                raise missing_key(kind, pod.metadata.namespace, reference, reference.key)
            return None if value is None else _text(value, reference.key, kind, reference)
        raise ValueError("this valueFrom is not supported; docs/pod-fields.md lists those that are")

    def _read(self, kind: DataKind, reference: Reference) -> Mapping[str, bytes] | None:
        self.holds_secrets |= kind == "secret"
        found = self._context.references.data(kind, reference)
        return found.data if found else None


def _text(value: bytes, key: str, kind: DataKind, reference: Reference) -> str:
    """The runtime would refuse anything else, in words that may quote it."""
    with suppress(UnicodeDecodeError):
        if b"\0" not in value:
            return value.decode()
    raise ValueError(f'key {key} of {kind} "{reference.name}" is not text; mount it as a volume instead')


def expand_literals(words: Sequence[str], container: Container) -> list[str]:
    """For an exec probe, which in the kubelet sees variables only as the manifest writes them."""
    expander = Expander({variable.name: variable.value for variable in container.env})
    return [expander.expand(word) for word in words]
