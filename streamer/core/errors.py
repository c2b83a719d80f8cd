"""Exceptions caused by invalid input, as opposed to defects in the program."""


class UserError(Exception):
    """An error that the user can correct. The message names the cause and the fix, and is shown without a traceback."""


class BadMessage(Exception):
    """An MQTT message that cannot be decoded. `reason` is a metric label, so it comes from a small fixed set."""

    def __init__(self, reason: str, detail: str) -> None:
        super().__init__(detail)
        self.reason = reason
