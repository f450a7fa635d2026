"""The one error that is shown to people as it is."""


class UserError(Exception):
    """A fault that the user can mend. The message is one line that names the cause and the cure."""


class TurnIsRunning(UserError):
    def __init__(self) -> None:
        super().__init__("A turn is running. Wait for it, or cancel it with Ctrl-C, and try again.")


class MissingCredential(UserError):
    """No key is set for the endpoint."""
