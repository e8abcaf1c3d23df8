"""All that an explanation is made from, as of one moment."""

from collections.abc import Sequence
from datetime import datetime

from msgspec import Struct

from nodeagent.config.fields import FIELDS
from nodeagent.config.load import Config
from nodeagent.cri.state import RuntimeInfo
from nodeagent.cri.view import PodListing
from nodeagent.images.reports import ImagesReport
from nodeagent.journal import MAX_EVENTS
from nodeagent.model.causes import ThresholdCrossed
from nodeagent.model.event import Event
from nodeagent.model.pod_view import PodView
from nodeagent.model.problem import Problem
from nodeagent.model.times import format_age
from nodeagent.model.volume import VolumeReport
from nodeagent.pods.lifecycle.state import PodState
from nodeagent.pods.manifests.selection import ManifestReport
from nodeagent.pressure.reports import ConditionReport


class NodeState(Struct, frozen=True):
    """What only an answer about the node needs."""

    is_shutting_down: bool = False
    pod_sync_fault: str = ""
    root_dir_fault: str = ""
    is_unregistered: bool = False
    certificate_ends: dict[str, float | None] = {}  # by kind, on the wall clock; None while there is none
    conditions: Sequence[ConditionReport] = ()


class Facts(Struct, frozen=True):
    wall: float
    monotonic: float
    started_at: float  # the agent, on the wall clock
    config: Config
    pods: Sequence[PodView]
    states: dict[str, PodState]  # by UID, of the admitted pods that have been looked at
    listed: dict[str, PodListing]  # by UID, ours or not
    manifests: Sequence[ManifestReport]
    events: Sequence[Event]  # oldest first
    pressure: dict[str, ThresholdCrossed]  # raised conditions, and why
    runtime_error: str
    runtime: RuntimeInfo | None = None  # as it last said
    problems: Sequence[Problem] = ()  # all that `status` warns of
    node: NodeState = NodeState()
    is_asked_by_name: bool = False  # with --node, as the node of a fleet must be
    volumes: Sequence[VolumeReport] = ()
    images: ImagesReport | None = None
    images_error: str = ""
    logs: dict[str, tuple[str, ...]] = {}  # by instance ID: its last lines, if its log is still there

    def seconds_since(self, moment: str | float) -> float:
        return self.wall - (datetime.fromisoformat(moment).timestamp() if isinstance(moment, str) else moment)

    def ago(self, moment: str | float) -> str:
        return f"{format_age(self.seconds_since(moment))} ago"

    def events_of(self, uid: str) -> list[Event]:
        return [event for event in self.events if event.subject.uid == uid]

    def told(self, event: Event) -> str:
        repeats = f" ({event.count} times)" if event.count > 1 else ""
        return f"{self.ago(event.last_time)}: {event.message}{repeats}"

    @property
    def horizon(self) -> str:
        """How far back the events reach."""
        if len(self.events) >= MAX_EVENTS:
            oldest = self.ago(self.events[-MAX_EVENTS].last_time)
            return f"The agent keeps {MAX_EVENTS} events, the oldest from {oldest}; only its log has more."
        return f"The agent started {self.ago(self.started_at)}; only its log has what happened before."

    def setting(self, field: str) -> str:
        """A field or a map's key, with its value and where that comes from."""
        name, _, key = (field, "", "") if field in FIELDS else field.partition(".")
        value = self.config.values.get(name)
        value = (value or {}).get(key) if key else value
        if isinstance(value, dict):
            value = [f"{each}={amount}" for each, amount in value.items()]
        if isinstance(value, list | tuple):
            value = ", ".join(value)
        text = "not set" if value in (None, "") else str(value).lower() if isinstance(value, bool) else value
        return f"{field} is {text} ({self.config.origin(field)})"
