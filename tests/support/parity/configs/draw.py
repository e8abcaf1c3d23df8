"""Draws a configuration from a seed."""

from random import Random

from nodeagent.config.fields import FIELDS, MAP_TYPES
from tests.support.parity.configs import choices
from tests.support.parity.configs.case import CONFIG, FLAGS, Configuration, Entry
from tests.support.parity.configs.spell import RISKY_QUIRKS, USUAL_QUIRKS

_DROP_INS = (
    "10-a.conf",
    "9-b.conf",
    "20-c.conf",
    "20/d.conf",
    "Z.conf",
    "_e.conf",
    ".f.conf",
    "é g.conf",
    ".conf",
)
_SKIPPED = ("30-h.yaml", "31-i.CONF", "32-j.conf.bak")
# None of these is text, or a list of text: see choices.py.
_WRONG_IN_A_FILE = (7, 1.5, True, [], {}, None, [7], {"a": 7}, [{}], [None])
_WRONG_FOR_A_NUMBER = ("7", "", "yes", "1.0", "08", " 1", "1_", "0x")
_WRONG_FOR_A_MAP = ("a", "=", ",", "a=b=c", "memory", "0:", "a:b:c", '"')
_WRONG_FLAGS = ("--no-such-flag", "--network-plugin", "--maxPods", "-max-pods", "word", "--")
_RISKY_SHARE = 0.3


def draw(seed):
    return _Drawing(Random(seed)).configuration()


class _Drawing:
    def __init__(self, random):
        self.random, self.entries = random, []
        self.places = [CONFIG] * (random.random() < 0.7) + random.sample(_DROP_INS, random.randint(0, 3))
        self.files = {place: tuple(self._some(USUAL_QUIRKS, 0.12)) for place in self.places}

    def configuration(self):
        random = self.random
        for name in random.sample(sorted(choices.USUAL), random.choice((3, 10, 20, 40))):
            for _ in range(random.choice((1, 1, 1, 2, 3))):
                self._add(name, random.choice(choices.USUAL[name]))
        for _ in range(random.choice((0, 1, 2, 3))):
            self._add("featureGates", self._gates())
        for _ in range(random.choice((0, 0, 1, 2)) if self.places else 0):
            random.choice((self._null, self._other_case, self._unknown_field, self._skipped_file))()
        for group in random.sample(choices.USUAL_GROUPS, random.choice((0, 1, 1, 2))):
            self._add_group(group)
        self._add_group({"failSwapOn": [False]} | random.choice(choices.ACCESS))
        if random.random() < _RISKY_SHARE:
            self._add_risk()
        links = tuple(self._some([place for place in self.files if place != CONFIG], 0.1))
        return Configuration(tuple(self.entries), self.files, links)

    def _some(self, among, share):
        return [each for each in among if self.random.random() < share]

    def _add(self, name, value, place=None):
        """A setting that cannot stand in `place` goes where it can."""
        field, random = FIELDS[name], self.random
        place = place or random.choice([*self.places, FLAGS])
        if place == FLAGS and not field.flag:
            if not self.places:
                return
            place = self._last_file()
        if field.flag_only or place == FLAGS:
            place, name = FLAGS, field.flag
            if value == "" and value not in choices.RISKY.get(field.name, ()) and field.default:
                return  # in a file it means the default, and in a flag it is illegal
        self.entries.append(Entry(place, name, value, random.randrange(1, 1000) * (random.random() < 0.3)))

    def _last_file(self):
        return max(self.places, key=lambda place: (place != CONFIG, place.encode().split(b"/")))

    def _add_group(self, group):
        """In place of what was drawn for these settings before."""
        replaced = {each for name in group if name != "featureGates" for each in (name, FIELDS[name].flag)}
        self.entries = [entry for entry in self.entries if entry.name not in replaced]
        for name, values in group.items():
            self._add(name, self.random.choice(values))

    def _gates(self):
        free = self.random.sample(choices.FREE_GATES, self.random.randint(1, 6))
        locked = self.random.sample(sorted(choices.LOCKED_GATES), self.random.randint(0, 2))
        drawn = {name: self.random.random() < 0.5 for name in free}
        return drawn | {name: choices.LOCKED_GATES[name] for name in locked}

    def _field_in_a_file(self):
        """Mostly one that is set already."""
        names = [entry.name for entry in self.entries if entry.place != FLAGS and entry.name in choices.USUAL]
        others = [name for name in choices.USUAL if not FIELDS[name].flag_only]
        return self.random.choice([*names, *self.random.sample(others, 2)])

    def _null(self):
        name = self._field_in_a_file()
        keys = [key for value in choices.USUAL[name] if isinstance(value, dict) for key in value]
        value = {self.random.choice(keys): None} if keys and self.random.random() < 0.5 else None
        name = self.random.choice((name, name.partition(".")[0])) if value is None else name
        self._add(name, value, self.random.choice(self.places))

    def _other_case(self):
        name = self._field_in_a_file()
        spelt = self.random.choice((name.lower(), name.upper(), name[0].upper() + name[1:]))
        self.entries.append(
            Entry(self.random.choice(self.places), spelt, self.random.choice(choices.USUAL[name]))
        )

    def _unknown_field(self):
        name = self.random.choice(
            ("maxPod", "logging.level", "authentication.other.enabled", "metadata.name")
        )
        self.entries.append(
            Entry(self.random.choice(self.places), name, self.random.choice(_WRONG_IN_A_FILE))
        )

    def _skipped_file(self):
        self.files[place := self.random.choice(_SKIPPED)] = ()
        self._add("maxPods", 13, place)

    def _add_risk(self):
        risks = {
            self._risky_value: 10,
            lambda: self._add_group(self.random.choice(choices.RISKY_GROUPS)): 4,
            self._wrong_type: 3,
            self._risky_layout: 2,
            self._wrong_gate: 1,
            lambda: self.entries.append(Entry(FLAGS, self.random.choice(_WRONG_FLAGS), "1")): 0.3,
        }
        self.random.choices(list(risks), list(risks.values()))[0]()

    def _risky_value(self):
        name = self.random.choice(sorted(choices.RISKY))
        self._add_group({name: choices.RISKY[name]})

    def _wrong_type(self):
        field = FIELDS[self.random.choice(choices.SETTINGS)]
        is_number = field.type in ("bool", "int32", "int64", "uint32")
        is_map = field.type in (*MAP_TYPES, "taints", "vmodule", "memory")
        if field.flag and (is_number or is_map) and self.random.random() < 0.5:
            self._add(
                field.name, self.random.choice(_WRONG_FOR_A_MAP if is_map else _WRONG_FOR_A_NUMBER), FLAGS
            )
        elif self.places and not field.flag_only:
            wrong = _WRONG_IN_A_FILE + (_WRONG_FOR_A_NUMBER if is_number else ())
            self._add(field.name, self.random.choice(wrong), self.random.choice(self.places))

    def _risky_layout(self):
        for place in self.random.sample(self.places, min(1, len(self.places))):
            self.files[place] += (self.random.choice(RISKY_QUIRKS), *self._some(["json"], 0.4))

    def _wrong_gate(self):
        name = self.random.choice(self.random.choice((choices.REMOVED_GATES, sorted(choices.LOCKED_GATES))))
        self._add("featureGates", {name: not choices.LOCKED_GATES.get(name)})
