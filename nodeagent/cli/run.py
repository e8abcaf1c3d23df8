"""`nodeagent [kubelet flags]`: run the agent."""

import signal

from nodeagent.cli.main import COMMANDS


def main(argv: list[str]) -> int:
    # A reload that is asked for during start-up must not end the process. It waits for the daemon's handler.
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGHUP})
    try:
        return _run(argv)
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _run(argv: list[str]) -> int:
    from nodeagent.agent.footprint import load_libraries_lightly
    from nodeagent.config.flags import BOOLEANS
    from nodeagent.config.load import flag_help, load

    def is_asked(*flags: str) -> bool:
        """Whatever else is on the command line."""
        parts = (word.partition("=") for word in argv)
        return any(
            name in flags and (not sign or text == "raw" or BOOLEANS.get(text)) for name, sign, text in parts
        )

    if is_asked("--help", "-h"):
        commands = "\n".join(f"  {name:<12}{summary}" for name, summary in COMMANDS.items())
        usage = "usage: nodeagent [kubelet flags]     run the agent\n       nodeagent COMMAND [--help]"
        print(f"{usage}\n\nCommands:\n{commands}\n\n{flag_help()}")
        return 0
    if is_asked("--version"):
        from nodeagent.cli.version import version_text

        print(version_text(is_raw="--version=raw" in argv))
        return 0
    config = load(argv)
    if config.settings.dry_run:
        from nodeagent.cli.take_over import dry_run

        return dry_run(config.settings)

    # Late, so that help and a mistake in the settings are answered at once.
    load_libraries_lightly()
    from nodeagent.agent.daemon import real_seams, run_agent

    if config.settings.mode == "simulate":
        from nodeagent.sim.node import simulated_seams

        run_agent(config, argv, simulated_seams)
    else:
        run_agent(config, argv, real_seams)
    return 0
