"""Errors that a user can act on. The command line prints them without a traceback."""


class BoxseekError(Exception):
    """The message names what is at fault, the cause and the remedy."""


class DataError(BoxseekError):
    """An image, a label file or a data set can't be used."""


class ConfigError(BoxseekError):
    """A setting is unknown, out of range or at odds with another."""


class ModelError(BoxseekError):
    """A model or a backbone can't be loaded."""


class DeviceError(BoxseekError):
    """The GPU that was asked for is missing, full or unsupported."""


class RunError(BoxseekError):
    """A run can't start, resume or go on."""


class ServiceError(BoxseekError):
    """Ray or Redis is unreachable, or can't give what the run needs."""


class Stalled(RunError):
    """The run waited in vain for Redis or for the cluster, and has written a checkpoint."""


class Interrupted(KeyboardInterrupt):
    """A signal stopped the run, which has written a checkpoint."""

    def __init__(self, signal: int) -> None:
        super().__init__(signal)
        self.signal = signal
