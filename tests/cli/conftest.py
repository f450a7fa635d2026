from tests.frontends.command_line import cli

__all__ = ["cli"]
