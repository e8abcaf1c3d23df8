"""A container's variables, and `$(NAME)` references to them."""

import re
from collections.abc import Sequence

from nodeagent.model.node import Node
from nodeagent.model.pod import Container, EnvVar, Pod
from nodeagent.pods.downward import field_value, resource_value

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
    """A variable sees only those before it; everything else sees them all."""

    def __init__(self, pod: Pod, container: Container, node: Node, pod_ips: Sequence[str]) -> None:
        super().__init__({})
        for variable in container.env:
            try:
                self.variables[variable.name] = self._value(variable, pod, container, node, pod_ips)
            except ValueError as error:
                raise ValueError(f"env {variable.name}: {error}") from error

    def _value(
        self, variable: EnvVar, pod: Pod, container: Container, node: Node, pod_ips: Sequence[str]
    ) -> str:
        source = variable.value_from
        if variable.value or source is None:
            return self.expand(variable.value)
        if source.field_ref:
            return field_value(source.field_ref.field_path, pod, node, pod_ips)
        if source.resource_field_ref:
            return resource_value(source.resource_field_ref, pod, node, container)
        raise ValueError("this valueFrom is not supported; use fieldRef or resourceFieldRef")


def expand_literals(words: Sequence[str], container: Container) -> list[str]:
    """For an exec probe, which in the kubelet sees variables only as the manifest writes them."""
    expander = Expander({variable.name: variable.value for variable in container.env})
    return [expander.expand(word) for word in words]
