from tests.frontends.command_line import cli
from tests.support.sessions import rig

__all__ = ["cli", "rig"]
