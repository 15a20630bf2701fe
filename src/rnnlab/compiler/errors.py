"""The exceptions of the compiler."""


class UnsupportedError(Exception):
    """A valid step that an engine cannot run. The message is a noun phrase that completes "does not support …"."""


class VerificationError(Exception):
    """Malformed kernel IR. It indicates a bug in the compiler, so no engine falls back on it."""
