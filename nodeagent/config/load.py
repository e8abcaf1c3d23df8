"""From a command line to the settings in force. Reads files, so the daemon calls it off the event loop."""

import socket
from collections.abc import Sequence
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from nodeagent.config import adjust
from nodeagent.config.convert import to_settings
from nodeagent.config.decode import FieldWalker
from nodeagent.config.fields import FIELDS, OBJECT_TYPES, FieldUse
from nodeagent.config.flag_help import flag_help
from nodeagent.config.flags import apply_flags, deprecation_warnings, parse_flags
from nodeagent.config.merge import as_tree, merge_drop_ins, read_base
from nodeagent.config.rules import find_faults
from nodeagent.config.settings import Settings
from nodeagent.config.sources import File, Skipped, list_drop_ins, read_file, syntax_warnings
from nodeagent.config.traps import find_traps
from nodeagent.config.values import Origin, Values
from nodeagent.config.warnings import WarningName
from nodeagent.documents import KeyPath
from nodeagent.model.problem import NamedWarning, Problem, Refusal

__all__ = ["Config", "Reload", "flag_help", "load", "reload"]

_OFFLINE_HOST_NAME = "node"


class PendingRestart(Struct, frozen=True):
    """What a reload has read, but only a restart puts in force."""

    fields: tuple[str, ...]
    values: Values

    @property
    def problem(self) -> Problem:
        message = f"changed, but not in force: {', '.join(self.fields)}"
        return Problem(message, "That needs a restart of the agent, which stops no pod.")


class Config(Struct, frozen=True):
    settings: Settings
    values: Values  # not to be changed
    warnings: tuple[NamedWarning, ...]
    files: tuple[str, ...]  # in the order read
    skipped: tuple[Skipped, ...]
    written: Settings  # what a restart would put in force
    pending: PendingRestart | None = None
    refused: tuple[Problem, ...] = ()  # why the latest reload was refused

    @property
    def configz(self) -> dict[str, Any]:
        """The body of /configz."""
        tree = as_tree(self.values)
        del tree["nodeagent"]
        return {"kubeletconfig": tree}

    def origin(self, field: str) -> str:
        """The file:line, a flag or "default", for a field ("maxPods") or a map's key ("kubeReserved.cpu")."""
        name, _, key = field.partition(".")
        return str(self.values.origin(field) if field in FIELDS else self.values.origin(name, key))


class Reload(Struct, frozen=True):
    config: Config
    applied: tuple[str, ...]
    needs_restart: tuple[str, ...]


def load(
    argv: Sequence[str],
    fallback: File | None = None,
    last: Sequence[File] = (),
    *,
    offline: bool = False,
    as_kubelet: bool = False,
) -> Config:
    """Raises Refusal for whatever the kubelet would refuse, and UsageError for a malformed command line.

    `fallback` is read in place of --config, if that is not given. `last` follow the other drop-ins.
    `offline` is for another machine's files: nothing that they name is opened, and nothing is said of what
    the agent does not act on. `as_kubelet` leaves out our own flags, settings and leniency.
    """
    given = parse_flags(argv)
    listing = list_drop_ins(given.get("--config-dir", ""))
    base, drop_ins = _read_files(given.get("--config", ""), listing.drop_ins)
    base, drop_ins = base or fallback, [*drop_ins, *last]
    warnings = listing.warnings
    if as_kubelet:
        from nodeagent.config import kubelet_only  # late: a daemon has no use for it

        kubelet_only.refuse_own_flags(given)
        base = base and kubelet_only.without_own_settings(base, warnings)
        drop_ins = [kubelet_only.without_own_settings(file, warnings) for file in drop_ins]
    files = [base, *drop_ins] if base else drop_ins

    gates = given.get("--feature-gates", {})
    values = read_base(base, gates, offline)
    if given.get("--config-dir") or last:
        if not base and "--vmodule" in given:  # the kubelet then reads its flags before the drop-ins too
            values.put("logging.vmodule", given["--vmodule"], Origin("--vmodule"))
        values = merge_drop_ins(values, drop_ins, gates)
    adjust.forget_split_streams(values)

    for file in files:
        survey = FieldWalker(file)
        values.history.extend(survey.assignments)
        warnings += [*syntax_warnings(file), *survey.warnings]

    warnings += map(WarningName.DEPRECATED_FLAG.of, deprecation_warnings(given, values))
    apply_flags(values, given)
    if base and base is fallback:
        values.put("--config", base.path, Origin())
    adjust.apply_mode(values)
    if faults := find_faults(values, offline):
        raise Refusal(*faults)
    if as_kubelet and (faults := list(kubelet_only.find_kubelet_faults(values))):
        raise Refusal(*faults)
    warnings += find_traps(values, offline)
    adjust.apply_start_up_changes(values)
    paths = tuple(file.path for file in files)
    settings = to_settings(values, _OFFLINE_HOST_NAME if offline else socket.gethostname())
    return Config(settings, values, tuple(warnings), paths, tuple(listing.skipped), settings)


def reload(current: Config, argv: Sequence[str]) -> Reload:
    """Takes the new value of what can change live, and keeps the rest. `current` is never changed."""
    fresh = load(argv)
    old, new = current.values, fresh.values
    changed = [
        name
        for name, field in FIELDS.items()
        if field.type not in OBJECT_TYPES and _in_force(old, name) != _in_force(new, name)
    ]
    live = [field.path for field in FIELDS.values() if FieldUse.RELOADED in field.use]

    def is_live(path: KeyPath) -> bool:
        return any(path[: len(prefix)] == prefix for prefix in live)

    held = tuple(name for name in changed if FieldUse.RELOADED not in FIELDS[name].use)

    def is_held(path: KeyPath) -> bool:
        return any(path[: len(FIELDS[name].path)] == FIELDS[name].path for name in held)

    values = Values()
    for side, wanted in ((old, False), (new, True)):
        values.by_name |= {name: side[name] for name in side.by_name if is_live(FIELDS[name].path) == wanted}
    # Lines are those of the files as they are now. A value that is no longer in them has none.
    values.origins = {path: origin for path, origin in new.origins.items() if not is_held(path)}
    values.origins |= {
        path: Origin(origin.source, note="as read when the agent started") if origin.line else origin
        for path, origin in old.origins.items()
        if is_held(path)
    }
    values.history = [entry for entry in new.history if not is_held(entry.path)]
    # The host may have been renamed since; the node keeps its name.
    settings = to_settings(values, current.settings.node_name)
    return Reload(
        replace(fresh, settings=settings, values=values, pending=PendingRestart(held, new) if held else None),
        applied=tuple(name for name in changed if FieldUse.RELOADED in FIELDS[name].use),
        needs_restart=held,
    )


def _in_force(values: Values, name: str) -> object:
    value = values.get(name) or None
    # These mean more when a file says so than when they are the default.
    if value and name in ("authentication.anonymous.enabled", "readOnlyPort", "tlsCertFile"):
        return value, values.chosen(name)
    return value


def _read_files(config_path: str, drop_in_paths: list[str]) -> tuple[File | None, list[File]]:
    base = read_file(config_path, is_drop_in=False) if config_path else None
    drop_ins: list[File] = []
    problems: list[Problem] = []
    for path in drop_in_paths:
        try:
            drop_ins.append(read_file(path, is_drop_in=True))
        except Refusal as refusal:
            problems += refusal.problems
    if problems:
        raise Refusal(*problems)
    return base, drop_ins
