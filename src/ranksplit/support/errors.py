"""The package's exception and warning types."""


class InputError(ValueError):
    """The data or an option cannot be used. The message names the cause and the way out."""


class ConvergenceWarning(UserWarning):
    """A solver stopped before it reached its tolerance."""


class TooLargeError(InputError, MemoryError):
    """The job cannot fit in memory or on disk, and was refused before anything was allocated."""
