"""How a runtime call can fail. Callers branch on the class, never on the text."""


class RuntimeFailure(Exception):
    """The runtime answered with an error. The text is the runtime's own."""


class Unavailable(RuntimeFailure):
    """The runtime cannot be reached. One that answers UNAVAILABLE for a plugin or a shim is not this."""


class ImagesUnavailable(Unavailable):
    """The image service, which has a socket of its own, cannot be reached."""


class TimedOut(RuntimeFailure):
    """The deadline passed. The call may still take effect, so look again before repeating it."""


class NotFound(RuntimeFailure):
    pass


class TooLarge(RuntimeFailure):
    """The request or its answer is more than one gRPC message may hold."""

    def __init__(self, message: str, size: int = 0) -> None:
        super().__init__(message)
        self.size = size  # in bytes; 0 if grpc did not say


class Unimplemented(RuntimeFailure):
    pass
