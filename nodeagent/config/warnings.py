"""The names of the warnings about settings. Users' CI jobs hold them, so none is ever renamed or removed."""

import enum

from msgspec.structs import asdict

from nodeagent.model.problem import NamedWarning, Problem


class WarningName(enum.StrEnum):
    SKIPPED_FILE = "skipped-file"
    HIDDEN_DROP_IN = "hidden-drop-in"
    DROP_IN_ORDER = "drop-in-order"
    EXTRA_DOCUMENT = "extra-document"
    DUPLICATE_KEY = "duplicate-key"
    UNKNOWN_FIELD = "unknown-field"
    OTHER_RELEASE_FIELD = "other-release-field"
    LETTER_CASE = "letter-case"
    DEPRECATED_FLAG = "deprecated-flag"
    DROPPED_THRESHOLDS = "dropped-thresholds"
    EMPTY_VALUE = "empty-value"
    ZERO_MEANS_DEFAULT = "zero-means-default"
    NO_EFFECT = "no-effect"
    EVICTION_BEFORE_IMAGE_GC = "eviction-before-image-gc"
    UNKNOWN_CGROUP_DRIVER = "unknown-cgroup-driver"
    INVALID_ADDRESS = "invalid-address"
    RELATIVE_PATH = "relative-path"
    KUBELET_WOULD_REFUSE = "kubelet-would-refuse"
    NOT_ACTED_ON = "not-acted-on"
    IGNORED_BY_OBSERVER = "ignored-by-observer"
    NODEAGENT_ONLY = "nodeagent-only"

    def of(self, problem: Problem) -> NamedWarning:
        return NamedWarning(**asdict(problem), name=self.value)
