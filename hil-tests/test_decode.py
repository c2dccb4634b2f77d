"""`tactctl decode` as a user runs it."""

import json
import subprocess

import can
import pytest

from support import PATIENCE, program

DBC = """
BO_ 256 Status: 3 A
 SG_ Speed : 0|16@1+ (0.1,0) [0|0] "rpm" A
 SG_ Mode : 16|8@1+ (1,0) [0|0] "" A
BO_ 2364540158 Engine: 12 A
 SG_ Load : 64|32@1- (1,0) [0|0] "" A
VAL_ 256 Mode 1 "RUN\x1b[2J";
SIG_VALTYPE_ 2364540158 Load : 1;
"""
STATUS = '{"time":1.5,"message":"Status","signals":{"Speed":12.5,"Mode":1}}\n'
LINE = "(1.500000) can0 100#7D0001\n"


@pytest.fixture
def dbc(folder):
    (folder / "a.dbc").write_text(DBC)
    return folder / "a.dbc"


def test_json_has_numbers_and_only_the_frames_that_the_dbc_knows(tactctl, dbc):
    log = f"# header\n{LINE}(2.0) can0 101#00\n(2.0) can0 100#R3\n(2.0) can0 20000100#0000000000000000\n"
    result = tactctl("decode", "--dbc", dbc, "--json", input=log)
    assert (result.returncode, result.stdout, result.stderr) == (0, STATUS, "")


def test_text_has_units_and_labels_but_no_control_characters(tactctl, dbc):
    result = tactctl("decode", "--dbc", dbc, input="  can0  100   [3]  03 00 01")
    assert result.stdout == "100 Status: Speed=0.3 rpm, Mode=RUN\\u{1b}[2J\n"


def test_an_fd_log_from_python_can_decodes_by_pgn_on_request_and_nan_is_null(tactctl, dbc, folder):
    with can.CanutilsLogWriter(folder / "fd.log") as log:
        data = bytes(8) + b"\0\0\xc0\x7f"
        log(can.Message(timestamp=2, arbitration_id=0x18F00417, is_fd=True, bitrate_switch=True, data=data))
    assert "--j1939" in tactctl("decode", "--dbc", dbc, folder / "fd.log").stderr
    result = tactctl("decode", "--dbc", dbc, "--json", "--j1939", folder / "fd.log")
    assert json.loads(result.stdout) == {"time": 2, "message": "Engine", "signals": {"Load": None}}


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_bad_lines_and_short_frames_are_told_by_number_and_cost_nothing_else(tactctl, dbc, end):
    log = f"{LINE}(1.6) can0 100#7D00\n{'x' * 300_000}{LINE}(1.7) can0 100#7D000\n{LINE}"
    result = tactctl("decode", "--dbc", dbc, "--json", input=log.replace("\n", end))
    assert (result.returncode, result.stdout) == (0, STATUS * 2)
    assert [line.split(":")[2] for line in result.stderr.splitlines()[:-1]] == ["2", "3", "4"]
    assert "2 decoded, 1 too short, 2 unreadable" in result.stderr


def test_the_wrong_kind_of_file_fails_and_is_named(tactctl, dbc, folder):
    (log := folder / "a.log").write_text(LINE)
    for as_dbc, as_log, named in [(log, log, log), (dbc, dbc, dbc), (dbc, folder, folder)]:
        result = tactctl("decode", "--dbc", as_dbc, as_log)
        assert result.returncode == 1
        assert str(named) in result.stderr.partition("error: ")[2]


def test_a_live_capture_shows_at_once_and_a_closed_pipe_ends_quietly(dbc):
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen([program("tactctl"), "decode", "--json", "--dbc", dbc], text=True, **pipes) as process:
        print(LINE, end="", file=process.stdin, flush=True)
        assert process.stdout.readline() == STATUS
        process.stdout.close()
        print(LINE, end="", file=process.stdin, flush=True)
        assert (process.wait(PATIENCE), process.stderr.read()) == (0, "")
