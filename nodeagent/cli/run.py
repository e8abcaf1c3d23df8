"""`nodeagent [kubelet flags]`: run the agent."""

from nodeagent import KUBELET_VERSION, __version__
from nodeagent.agent.footprint import load_libraries_lightly
from nodeagent.cli.main import COMMANDS
from nodeagent.config.load import flag_help, load


def main(argv: list[str]) -> int:
    if "--help" in argv or "-h" in argv:
        commands = "\n".join(f"  {name:<10}{summary}" for name, (_, summary) in COMMANDS.items())
        usage = "usage: nodeagent [kubelet flags]     run the agent\n       nodeagent COMMAND [--help]"
        print(f"{usage}\n\nCommands:\n{commands}\n\n{flag_help()}")
        return 0
    if any(word in ("--version", "--version=true", "--version=raw") for word in argv):
        print(f"nodeagent {__version__}, standing in for Kubernetes {KUBELET_VERSION}")
        return 0
    config = load(argv)

    # Late, so that help and a mistake in the settings are answered at once.
    load_libraries_lightly()
    from nodeagent.agent.daemon import real_seams, run_agent

    if config.settings.mode == "simulate":
        from nodeagent.sim.node import simulated_seams

        run_agent(config, argv, simulated_seams)
    else:
        run_agent(config, argv, real_seams)
    return 0
