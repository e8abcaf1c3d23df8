"""A case while it is being made: its random choices, and what they have settled so far."""

import random

from tests.support.parity import steering
from tests.support.parity.generate import stage

_PORTS_EACH = 16


class Dice(random.Random):
    def chance(self, share):
        return self.random() < share

    def pick(self, *options):
        return self.choice(options)

    def few(self, options, most=3):
        """At least one, and none twice."""
        return self.sample(list(options), self.randint(1, min(most, len(options))))

    def some(self, share, **fields):
        """Each field with that chance. A tuple is picked from, and a function is called."""
        drawn = {name: value for name, value in fields.items() if self.chance(share)}
        return {name: self._settled(value) for name, value in drawn.items()}

    def _settled(self, value):
        value = self.choice(value) if isinstance(value, tuple) else value
        return value() if callable(value) else value


class Room:
    """Shares out a node of two CPUs, so that whether one pod fits never depends on another."""

    def __init__(self, pods):
        self.small_request = max(1, min(20, 100 // pods))  # millicores that any container may request
        self._millicores = 800

    def take(self, millicores):
        if fits := millicores <= self._millicores:
            self._millicores -= millicores
        return fits


class Draft(Dice):
    def __init__(self, seed, index, settings, room):
        self.name = f"c{seed}-{index:03}"
        super().__init__(self.name)
        self.settings, self.room = settings, room
        self.host_ports = iter(steering.HOST_PORTS[index * _PORTS_EACH :][:_PORTS_EACH])
        self.folder = stage.folder_of(self.name)
        self.objects = []
        self.spec = {}
        self.steered = {}  # a container's name -> the kinds of its probes that can be made to fail
        # Some pods are plain, which keeps their mismatches easy to read; others have nearly everything.
        self.richness = self.pick(0.3, 0.6, 1, 1, 1.6)

    def maybe(self, share, **fields):
        """As `some`, for fields that a plain pod does without."""
        return self.some(share * self.richness, **fields)

    def wants(self, share):
        return self.chance(share * self.richness)

    def has_gate(self, gate):
        return self.settings.get("featureGates", {}).get(gate, False)

    def add(self, kind, name, api_version="v1", labels=None, **body):
        """An object that the pod refers to, unless it is there already. Returns its name."""
        if not self.find(kind, name):
            metadata = {"name": name} | ({"labels": labels} if labels else {})
            self.objects.append({"apiVersion": api_version, "kind": kind, "metadata": metadata, **body})
        return name

    def find(self, kind, name):
        return next((o for o in self.objects if (o["kind"], o["metadata"]["name"]) == (kind, name)), None)

    @property
    def has_user_namespace(self):
        return self.spec.get("hostUsers") is False
