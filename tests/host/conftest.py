from tests.support.sessions import rig  # noqa: F401
