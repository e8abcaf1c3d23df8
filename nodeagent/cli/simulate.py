"""nodeagent simulate: play a scenario to the real agent on a simulated node, and say what it decided."""

import argparse
import contextlib
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import msgspec
from msgspec.structs import replace

from nodeagent.cli import ask, printing, simulate_output
from nodeagent.cli.ignoring import add_ignore_option, not_ignored
from nodeagent.config.flags import split_arguments
from nodeagent.config.load import Config, load
from nodeagent.config.sources import File
from nodeagent.config.spelling import printable
from nodeagent.model.problem import NamedWarning, Problem, Refusal, UsageError
from nodeagent.model.rules import RULES, Rules
from nodeagent.sim.scenario import results, sweep, verdict
from nodeagent.sim.scenario.model import Scenario
from nodeagent.sim.scenario.parallel import play_all
from nodeagent.sim.scenario.read import load_scenario, shipped_scenarios
from nodeagent.sim.scenario.report import render_report
from nodeagent.sim.scenario.results import Run
from nodeagent.sim.scenario.sweep import Combination, Sweep
from nodeagent.sim.scenario.verdict import ResultWarning

USAGE = "nodeagent simulate SCENARIO [--compare DIR | --sweep FIELD=A,B,C] [options] [kubelet flags]"
DESCRIPTION = """Simulate weeks of pods, pulls and disk use in seconds, under the settings that the kubelet
flags give (such as --config-dir). Exit 1 if one of the scenario's expect lines is not met.

SCENARIO is a YAML file ('nodeagent snapshot' writes one), or one of: {}."""

# A simulation serves nothing, so a cluster node's settings must not be refused for want of a cluster.
NO_SERVER = ("--authentication-token-webhook=false", "--authorization-mode=AlwaysAllow")

Flags = list[tuple[str, str]]


class Trial(msgspec.Struct, frozen=True):
    """The settings to play, by their names."""

    configs: list[tuple[str, Config]]
    combinations: list[Combination] = []  # of a sweep, one for each of those
    left_out: list[NamedWarning] = []


def main(argv: Sequence[str]) -> int:
    options, name, flags = _parse(argv)
    scenario = load_scenario(name)
    trial = (
        _swept(scenario, flags, options.sweep)
        if options.sweep
        else _compared(scenario, flags, options.compare)
    )
    if options.choose is not None and not 1 <= options.choose <= len(trial.combinations):
        remedy = f"Give 1 to {len(trial.combinations)}." if options.sweep else "It goes with --sweep."
        raise UsageError(Problem("no combination has this number", remedy, "--choose"))
    if options.report:
        _check_report_path(Path(options.report))
    early = not_ignored(_setting_warnings(trial), options.ignore)
    for warning in early:
        printing.warn(warning)

    all_rules = list(RULES.values()) if options.rules == "both" else [RULES[options.rules]]
    runs = _play(scenario, trial, all_rules)
    sweeps = [_rank(scenario, trial, runs, rules, options.choose) for rules in all_rules if options.sweep]
    shown = [each.chosen.run for each in sweeps] or runs
    late = not_ignored(_result_warnings(options, runs, sweeps, shown[0]), options.ignore)

    if options.report:
        _write_report(
            Path(options.report), render_report(scenario, shown, sweeps, [*map(str, [*early, *late])])
        )
    _print(options, scenario, runs, sweeps, [*early, *late])
    for warning in late:
        printing.warn(warning)
    misses = list(verdict.misses(scenario, runs, runs if options.strict else shown[:1]))
    for miss in misses:
        printing.warn(miss, "error")
    return int(bool(misses))


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "nodeagent simulate",
        USAGE,
        DESCRIPTION.format(", ".join(shipped_scenarios())),
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("-o", "--output", choices=("table", "json"), default="table", help="output format")
    parser.add_argument(
        "--rules",
        choices=(*RULES, "both"),
        default="nodeagent",
        help="whose rules decide (default: nodeagent)",
    )
    several = parser.add_mutually_exclusive_group()
    several.add_argument(
        "--compare", metavar="DIR", help="run it again with DIR as --config-dir, side by side"
    )
    several.add_argument(
        "--sweep",
        action="append",
        default=[],
        metavar="FIELD=A,B,C",
        help="run it with each of these values; if repeated, with each combination",
    )
    parser.add_argument(
        "--choose", type=int, metavar="N", help="print this combination of a sweep as a drop-in"
    )
    parser.add_argument("--strict", action="store_true", help="exit 1 if any run misses an expectation")
    add_ignore_option(parser, map(str, ResultWarning))
    parser.add_argument(
        "--offline", action="store_true", help="no file that the settings name is opened (always so)"
    )
    parser.add_argument("--report", metavar="FILE.html", help="also write a page with plots")
    parser.add_argument("--all", action="store_true", help="print the whole timeline, with no repeats folded")
    return parser


def _parse(argv: Sequence[str]) -> tuple[argparse.Namespace, str, Flags]:
    parser = build_parser()
    options, rest = parser.parse_known_args(argv)
    flags, words = split_arguments(rest)
    if len(words) != 1:
        parser.error(f"give one scenario: a YAML file, or one of {', '.join(shipped_scenarios())}")
    return options, words[0], flags


def _load(scenario: Scenario, flags: Flags, *last: File) -> Config:
    argv = [*(f"{flag}={text}" for flag, text in flags), *NO_SERVER]
    return load(argv, scenario.settings, last, offline=True)


def _compared(scenario: Scenario, flags: Flags, compare: str | None) -> Trial:
    own = "the flags given" if flags else "the scenario's settings"
    label = dict(flags).get("--config-dir") or dict(flags).get("--config") or own
    configs = [(printable(label), _load(scenario, flags))]
    if compare is not None:
        if not Path(compare).is_dir():
            remedy = "--compare takes a directory of drop-ins."
            raise Refusal(Problem("this is not a directory", remedy, printable(compare)))
        configs.append((printable(compare), _load(scenario, [*flags, ("--config-dir", compare)])))
    return Trial(configs)


def _swept(scenario: Scenario, flags: Flags, texts: Sequence[str]) -> Trial:
    """A combination that the kubelet would refuse is left out. If all are, that is the mistake."""
    trial, refused = Trial([]), []
    for combination in sweep.combinations(sweep.parse_axes(texts, dict(flags))):
        try:
            trial.configs.append((printable(combination.label), _load(scenario, flags, combination.file)))
            trial.combinations.append(combination)
        except Refusal as refusal:
            refused.append((combination, refusal.problems))
    if not trial.configs:
        raise Refusal(*refused[0][1])
    for combination, problems in refused:
        message = f"{combination.label} is left out: {replace(problems[0], source='', remedy='')}"
        trial.left_out.append(ResultWarning.REFUSED_COMBINATION.of(message, ""))
    return trial


def _setting_warnings(trial: Trial) -> Iterator[NamedWarning]:
    """What concerns only defaults or the spelling of a flag is for `nodeagent config check` to say."""
    for warning in dict.fromkeys(each for _, config in trial.configs for each in config.warnings):
        if warning.source == sweep.SOURCE or (warning.source and not warning.source.startswith("--")):
            yield warning
    yield from trial.left_out


def _play(scenario: Scenario, trial: Trial, all_rules: Sequence[Rules]) -> list[Run]:
    plays = [(name, config, rules) for name, config in trial.configs for rules in all_rules]
    bar = _progress_bar(f"{len(plays)} runs" if len(plays) > 1 else f"with {plays[0][0]}")
    outcomes = play_all(scenario, [(config.settings, rules) for _, config, rules in plays], bar)
    return [
        Run.of(name, config, scenario, outcome, rules)
        for (name, config, rules), outcome in zip(plays, outcomes, strict=True)
    ]


def _rank(scenario: Scenario, trial: Trial, runs: Sequence[Run], rules: Rules, choice: int | None) -> Sweep:
    played = zip(trial.combinations, (run for run in runs if run.rules == rules), strict=True)
    return sweep.rank(list(played), results.measures(scenario, runs), choice)


def _result_warnings(
    options: argparse.Namespace, runs: Sequence[Run], sweeps: Sequence[Sweep], judged: Run
) -> Iterator[NamedWarning]:
    if options.compare is not None:
        yield from verdict.empty_comparison(runs)
    for each in sweeps:
        yield from verdict.idle_settings(each)
    if not options.strict:
        yield from verdict.uncounted_misses(runs, judged)


def _print(
    options: argparse.Namespace,
    scenario: Scenario,
    runs: Sequence[Run],
    sweeps: Sequence[Sweep],
    warnings: Sequence[NamedWarning],
) -> None:
    if options.output == "json":
        answer = {
            "scenario": scenario.source,
            "durationSeconds": scenario.duration,
            "runs": [run.as_json() for run in runs],
            "sweeps": [each.as_json() for each in sweeps],
            "warnings": warnings,
        }
        ask.print_json(msgspec.json.encode(answer))
        return
    simulate_output.print_heading(scenario, runs)
    for each in sweeps:
        simulate_output.print_sweep(each)
    if not sweeps:
        simulate_output.print_runs(scenario, runs, options.all)


@contextlib.contextmanager
def _progress_bar(label: str) -> Iterator[Callable[[float], None]]:
    if not sys.stderr.isatty():
        yield lambda share: None
        return
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(escape(f"Playing {label}"), total=1)
        yield lambda share: bar.update(task, completed=share)


def _check_report_path(path: Path) -> None:
    """Before the run, so that it is not lost. The ending keeps a slip from overwriting the scenario."""
    if path.suffix.lower() not in (".html", ".htm"):
        raise Refusal(Problem("the report's name must end in .html", "Choose another.", printable(str(path))))
    if not path.parent.is_dir():
        raise Refusal(Problem("its directory does not exist", "Make it first.", printable(str(path))))


def _write_report(path: Path, page: str) -> None:
    try:
        path.write_text(page, encoding="utf-8", errors="replace")
    except OSError as error:
        raise Refusal(
            Problem(f"cannot write the report: {error.strerror}", source=printable(str(path)))
        ) from None
