"""nodeagent with a difference put in on purpose: `python plants.py NAME [kubelet flags]`."""

import sys

from msgspec.structs import replace

from nodeagent.config import fields, load, rules


def wrong_default():
    fields.FIELDS["iptablesDropBit"] = replace(fields.FIELDS["iptablesDropBit"], default=16)


def reversed_drop_ins():
    merge = load.merge_drop_ins
    load.merge_drop_ins = lambda base, files, gates: merge(base, files[::-1], gates)


def files_beat_flags():
    apply = load.apply_flags

    def apply_the_rest(values, given):
        apply(values, {flag: given[flag] for flag in given if not values.chosen(fields.FLAGS[flag].name)})

    load.apply_flags = apply_the_rest


def no_limits():
    rules.limits.check = lambda values: ()


def no_read_only_port():
    convert = load.to_settings

    def closed(values, host_name):
        settings = convert(values, host_name)
        return replace(settings, server=replace(settings.server, read_only_port=0))

    load.to_settings = closed


PLANTS = {
    plant.__name__.replace("_", "-"): plant
    for plant in (wrong_default, reversed_drop_ins, files_beat_flags, no_limits, no_read_only_port)
}


def program(name):
    return (sys.executable, "-P", __file__, name)


if __name__ == "__main__":
    from nodeagent.cli.main import main

    PLANTS[sys.argv[1]]()
    sys.exit(main(sys.argv[2:]))
