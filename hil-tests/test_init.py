"""`tactctl init`: from a DBC to live values."""

import re

import pytest

DBC = """
BO_ 256 Status: 2 A
 SG_ Speed : 0|16@1+ (0.1,0) [0|0] "rpm" A
BO_ 257 Command: 2 A
 SG_ Target : 0|8@1+ (1,0) [0|0] "" A
 SG_ Mode : 8|8@1+ (1,0) [0|0] "" A
"""


@pytest.fixture
def dbc(folder):
    (path := folder / '2nd "pump" (v1.2).dbc').write_text(DBC)
    return path


def test_its_config_gives_live_values_and_sends_nothing(tactctl, tactd, pty, dbc):
    adapter = pty()
    client = tactd(
        tactctl("init", "--slcan", adapter.path, "--dbc", dbc.name, "--name", "pump", cwd=dbc.parent).stdout
    ).client()
    client.wait_for_bus("main")
    adapter.write(b"t10027D00\r")
    client.wait_for_value("pump.Status.Speed", 12.5)
    assert b"t" not in adapter.read()


def test_its_commented_tables_pass_check_once_uncommented(tactctl, dbc, folder):
    config = tactctl("init", "--can", "none0", "--dbc", dbc).stdout
    (folder / "a.toml").write_text(re.sub(r"(?m)^# (\[|\w+ = )", r"\1", config))
    result = tactctl("check", folder / "a.toml")
    assert result.returncode == 0, result.stderr
    assert "dev2nd_pump_v1_2.Command" in result.stdout


def test_it_prints_nothing_that_would_not_load(tactctl, dbc):
    for arguments, status in [
        (["--can", "far-too-long-for-an-interface"], 1),
        (["--can", "a", "--name", "a.b"], 1),
        ([], 2),
    ]:
        result = tactctl("init", "--dbc", dbc, *arguments)
        assert (result.returncode, result.stdout) == (status, "")


def test_every_real_dbc_gives_a_config_that_passes_check(tactctl, corpus, folder):
    for path in (corpus / "dbc").rglob("*.[dD][bB][cC]"):
        result = tactctl("init", "--can", "none0", "--dbc", path)
        assert result.returncode == 0, result.stderr
        (folder / "a.toml").write_text(result.stdout)
        assert tactctl("check", folder / "a.toml").returncode == 0, path
