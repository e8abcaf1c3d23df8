"""How much of what the kubelet can be told a run has told it."""

import re
from collections import defaultdict

from nodeagent.config.fields import FIELDS
from tests.support.parity.configs import choices
from tests.support.parity.configs.case import FLAGS


class Reach:
    def __init__(self, kubelet_help):
        """The flags are those in the kubelet's own help."""
        self._all = {
            "settings": {name for name in choices.SETTINGS if not FIELDS[name].flag_only},
            "flags": set(re.findall(r"(?m)^ +(?:-\w, )?(--[\w-]+)", kubelet_help)),
            "feature gates": {*choices.FREE_GATES, *choices.LOCKED_GATES},
        }
        self._given, self._started = defaultdict(set), defaultdict(set)

    def count(self, configuration, case, has_started):
        files = {"--config": case["config"], "--config-dir": case["dropins"]}
        found = [("flags", flag) for flag, content in files.items() if content is not None]
        for entry in configuration.entries:
            found.append(("flags" if entry.place == FLAGS else "settings", entry.name))
            if entry.name in ("featureGates", "--feature-gates") and isinstance(entry.value, dict):
                found += [("feature gates", gate) for gate in entry.value]
        for kind, name in found:
            self._given[kind].add(name)
            if has_started:
                self._started[kind].add(name)

    def lines(self):
        for kind, names in self._all.items():
            given, started = names & self._given[kind], names & self._started[kind]
            missed = sorted(names - started)
            share = f"{len(given)} of {len(names)} given, {len(started)} to a kubelet that started"
            yield f"{kind}: {share}" + (f" (not {', '.join(missed)})" if 0 < len(missed) <= 8 else "")
