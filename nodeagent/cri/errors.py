"""How a runtime call can fail. Callers branch on the class, never on the text."""


class RuntimeFailure(Exception):
    """The runtime answered with an error. The text is the runtime's own."""

    code = "Unknown"  # gRPC's, as Go spells it


class Unavailable(RuntimeFailure):
    """The runtime cannot be reached, which the view reports for everyone.

    A lost plugin, shim or separate image service is not this: whoever needed it has to say so.
    """


class TimedOut(RuntimeFailure):
    """The deadline passed. The call may still take effect, so look again before repeating it."""

    code = "DeadlineExceeded"


class RuntimeNotFound(RuntimeFailure):
    code = "NotFound"


class TooLarge(RuntimeFailure):
    """The request or its answer is more than one gRPC message may hold."""

    code = "ResourceExhausted"

    def __init__(self, message: str, size: int = 0) -> None:
        super().__init__(message)
        self.size = size  # in bytes; 0 if grpc did not say


class Unimplemented(RuntimeFailure):
    code = "Unimplemented"
