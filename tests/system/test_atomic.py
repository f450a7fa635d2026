"""Atomic replacement."""

import pytest

from tui_agent.system import atomic


def test_a_failed_replacement_leaves_only_the_old_file(tmp_path):
    (folder := tmp_path / "folder").mkdir()
    atomic.write(path := folder / "file", b"old")
    with pytest.raises(KeyboardInterrupt), atomic.replacing(path) as temporary:
        temporary.write_bytes(b"new")
        raise KeyboardInterrupt
    assert (list(folder.iterdir()), path.read_bytes(), path.stat().st_mode & 0o777) == ([path], b"old", 0o600)
