import os
import re
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tui_agent.tasks import log_reader, log_writer, wire
from tui_agent.tasks.log_reader import Log
from tui_agent.tasks.log_writer import LogWriter

HEAD, RING = 40, 30


@contextmanager
def small_log():
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        patch.setattr(log_writer, "HEAD_BYTES", HEAD)
        patch.setattr(log_writer, "RING_BYTES", RING)
        patch.setattr(wire, "RING_BYTES", RING)
        patch.setattr(log_reader, "_RING_READABLE", RING)
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            yield LogWriter(descriptor), Log(folder)
        finally:
            os.close(descriptor)


def kept(output):
    left_out = len(output) - HEAD - RING
    return output if left_out <= 0 else output[:HEAD] + wire.gap_marker(left_out) + output[-RING:]


@given(st.lists(st.binary(min_size=1, max_size=70), min_size=1, max_size=12))
def test_head_and_tail_are_kept_however_output_arrives(chunks):
    output = b""
    with small_log() as (writer, log):
        for chunk in chunks:
            writer.write(chunk)
            output += chunk
            assert log.read(0, log.size()) == kept(output)
            assert log.read(max(0, len(output) - 7), len(output)) == output[-7:]
        assert writer.close() == b""
        assert Path(log.path).read_bytes() == log.read(0, log.size()) == kept(output)


def test_writing_resumes_when_the_disk_has_room_again():
    with small_log() as (writer, log):
        os.mkdir(log.path)
        writer.write(b"held ")
        writer.write(b"back ")
        os.rmdir(log.path)
        writer.write(b"and saved")
        assert writer.close() == b""
        assert log.tail(100) == "held back and saved"


def test_a_tail_never_begins_inside_an_escape_code(tmp_path):
    log = Log(tmp_path)
    Path(log.path).write_bytes(("\x1b[38;5;200m" * 20 + "红\n").encode() * 100)
    for characters in range(1, 80):
        assert re.fullmatch("[红\n]+", log.tail(characters))


def test_long_output_says_what_is_left_out(tmp_path):
    log = Log(tmp_path)
    Path(log.path).write_bytes(b"head" + b"." * 9992 + b"tail")
    assert log.head_and_tail(4) == "head\n[… 9,992 bytes left out …]\ntail"
