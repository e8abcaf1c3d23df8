"""How a runtime call can fail. Callers branch on the class, never on the text."""


class RuntimeFailure(Exception):
    """The runtime answered with an error. The text is the runtime's own."""


class Unavailable(RuntimeFailure):
    """The runtime cannot be reached."""


class TimedOut(RuntimeFailure):
    """The deadline passed. The call may still take effect, so look again before repeating it."""


class NotFound(RuntimeFailure):
    pass


class Unimplemented(RuntimeFailure):
    pass
