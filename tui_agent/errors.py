"""The one error that is shown to people as it is."""


class UserError(Exception):
    """A problem that the user can fix. The message is one line that says what went wrong and what to do."""


class TurnIsRunning(UserError):
    def __init__(self) -> None:
        super().__init__("A turn is running. Wait for it, or cancel it with Ctrl-C, and try again.")


class MissingCredential(UserError):
    """No key is set for the endpoint."""


class BadKey(UserError):
    """The key that is being set up is malformed, or its server refuses it."""


class SessionInUse(UserError):
    """Another process writes its journal."""


class Disconnected(UserError):
    """The session's host is gone."""
