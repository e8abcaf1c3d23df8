"""nodeagent simulate: play a scenario to the real agent on a simulated node, and say what it decided."""

import argparse
import contextlib
import logging
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import msgspec

from nodeagent.cli import ask, printing
from nodeagent.config.flags import split_arguments
from nodeagent.config.load import Config, load
from nodeagent.config.spelling import printable
from nodeagent.model.problem import Problem, Refusal
from nodeagent.model.times import format_age
from nodeagent.sim.scenario import results
from nodeagent.sim.scenario.model import Scenario
from nodeagent.sim.scenario.play import play
from nodeagent.sim.scenario.read import load_scenario, shipped_scenarios
from nodeagent.sim.scenario.report import render_report
from nodeagent.sim.scenario.results import Run
from nodeagent.sim.scenario.units import clock_time

USAGE = "nodeagent simulate SCENARIO [--compare DIR] [--report FILE.html] [--all] [-o json] [kubelet flags]"
DESCRIPTION = """Play weeks of pods, pulls and disk use in seconds, under the settings that the kubelet
flags give (such as --config-dir). Exit 1 if one of the scenario's expect lines is not met.

SCENARIO is a YAML file ('nodeagent snapshot' writes one), or one of: {}."""

# A simulation serves nothing, so a cluster node's settings must not be refused for want of a cluster.
NO_SERVER = ("--authentication-token-webhook=false", "--authorization-mode=AlwaysAllow")

Flags = list[tuple[str, str]]


def main(argv: Sequence[str]) -> int:
    options, name, flags = _parse(argv)
    scenario = load_scenario(name)
    configs = _configurations(scenario, flags, options.compare)
    if options.report:
        _check_report_path(Path(options.report))
    logging.disable(logging.WARNING)  # the journal is printed as the timeline, not as a log
    try:
        runs = [_run(label, config, scenario) for label, config in configs]
    finally:
        logging.disable(logging.NOTSET)
    if options.report:
        _write_report(Path(options.report), render_report(scenario, runs))
    if options.output == "json":
        answer = {"scenario": scenario.source, "durationSeconds": scenario.duration}
        ask.print_json(msgspec.json.encode(answer | {"runs": [run.as_json() for run in runs]}))
    else:
        _print(scenario, runs, options.all)
    unmet = [check for check in runs[0].checks if not check.met]
    for check in unmet:
        message = f"expected {check.expect}, but it was {check.shown}"
        printing.warn(Problem(message, source=scenario.source, line=check.line), "error")
    return int(bool(unmet))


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
        "--compare", metavar="DIR", help="play it again with DIR as --config-dir, side by side"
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


def _configurations(scenario: Scenario, flags: Flags, compare: str | None) -> list[tuple[str, Config]]:
    def loaded(given: Flags) -> Config:
        return load([*(f"{flag}={text}" for flag, text in given), *NO_SERVER], scenario.settings)

    own = "the flags given" if flags else "the scenario's settings"
    label = dict(flags).get("--config-dir") or dict(flags).get("--config") or own
    configs = [(printable(label), loaded(flags))]
    if compare is not None:
        if not Path(compare).is_dir():
            raise Refusal(
                Problem(
                    "this is not a directory", "--compare takes a directory of drop-ins.", printable(compare)
                )
            )
        configs.append((printable(compare), loaded([*flags, ("--config-dir", compare)])))
    # What concerns only defaults or the spelling of a flag is for `nodeagent config check` to say.
    for warning in dict.fromkeys(
        w for _, config in configs for w in config.warnings if w.source and not w.source.startswith("--")
    ):
        printing.warn(warning)
    return configs


def _run(label: str, config: Config, scenario: Scenario) -> Run:
    with _progress_bar(label) as progress:
        return Run.of(label, config, scenario, play(scenario, config.settings, progress))


@contextlib.contextmanager
def _progress_bar(label: str) -> Iterator[Callable[[float], None]]:
    if not sys.stderr.isatty():
        yield lambda share: None
        return
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(escape(f"Playing with {label}"), total=1)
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


def _print(scenario: Scenario, runs: Sequence[Run], unfolded: bool) -> None:
    labels = [run.label for run in runs] if len(runs) > 1 else [""]
    heading = f"{scenario.source}: {format_age(scenario.duration)}, layout {scenario.machine.layout}."
    printing.print_table((), [(f"{heading} {' '.join(scenario.description.split())}",)])
    for run in runs:
        _print_timeline(run, unfolded, titled=len(runs) > 1)
    for headings, rows in (
        (("SETTING", *(label or "VALUE" for label in labels)), results.setting_rows(runs)),
        (("TOTAL", "NAME", *(label or "VALUE" for label in labels)), results.total_rows(scenario, runs)),
        (("EXPECT", *(label or "RESULT" for label in labels)), results.check_rows(runs)),
    ):
        if rows:
            print()
            printing.print_table(headings, rows)
    print(
        "\nThese are nodeagent's rules; --report FILE.html draws plots and says where the kubelet's differ."
    )


def _print_timeline(run: Run, unfolded: bool, titled: bool) -> None:
    timeline = run.outcome.timeline
    folded = [[entry] for entry in timeline] if unfolded else results.fold(timeline)
    print(f"\nWith {printing.plain(run.label)}:" if titled else "")
    if not timeline:
        print("Nothing was pulled, removed or evicted.")
        return
    rows = ((clock_time(group[0].at_seconds), group[0].reason, results.tell(group)) for group in folded)
    printing.print_table(("TIME", "WHAT", "WHY"), rows)
    if len(folded) < len(timeline):
        print(f"{len(timeline)} entries are folded into {len(folded)}; --all prints each.")
