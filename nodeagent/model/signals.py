"""The signals that a container's `lifecycle.stopSignal` can name on Linux."""

from nodeagent.model.causes import Cause

_NAMES = """
    ABRT ALRM BUS CHLD CLD CONT FPE HUP ILL INT IO IOT KILL PIPE POLL PROF PWR QUIT RTMAX RTMIN SEGV STKFLT
    STOP SYS TERM TRAP TSTP TTIN TTOU URG USR1 USR2 VTALRM WINCH XCPU XFSZ
    """

STOP_SIGNALS = frozenset(
    [f"SIG{name}" for name in _NAMES.split()]
    + [f"SIGRTMIN+{offset}" for offset in range(1, 16)]
    + [f"SIGRTMAX-{offset}" for offset in range(1, 15)]
)


class StopSignalIgnored(Cause, frozen=True):
    """A runtime that knows the field gives a signal in the container's status."""

    container: str
    signal: str

    def __str__(self) -> str:
        return (
            f"Container {self.container} will get its image's stop signal, not {self.signal}: the runtime "
            "ignores lifecycle.stopSignal. Set STOPSIGNAL in the image, or use a runtime that supports it."
        )
