"""The examples in docs/can.md and docs/profiles.md, as they are printed."""

import re
from pathlib import Path

from crccheck.crc import Crc8SaeJ1850

DOCS = Path(__file__).parents[1] / "docs"


def blocks(page, language):
    return re.findall(f"(?ms)^```{language}\n(.*?)^```", (DOCS / page).read_text())


def test_the_pump_example_reads_and_commands(tactd, pty, folder):
    (folder / "pump.dbc").write_text(blocks("can.md", "dbc")[0])
    adapter = pty()
    config = (
        blocks("can.md", "toml")[0]
        .replace("/dev/ttyACM0", str(adapter.path))
        .replace("safe = 0", 'safe = 0\nlease = "30s"')
    )
    client = tactd('cycle.stall = "30s"\n' + re.sub(r'timeout = ".*"', 'timeout = "30s"', config)).client()
    adapter.read_until(b"t201500000100%02X\r" % Crc8SaeJ1850.calc(b"\0\0\1\0"))
    adapter.write(b"t101460096400\rt30020FA0\r")
    client.wait_for_value("sensor.Reading.Pressure", 2.5)
    assert client.values("pump.Status.*") == {"pump.Status.Speed": 1200, "pump.Status.Temperature": 60}
    client.set({"pump.Command.Speed": 1200})
    adapter.read_until(b"t2015600901")
    client.call("release")
    adapter.read_until(b"t2015000001")


def test_the_decode_example_prints_what_it_shows(tactctl, folder):
    (folder / "pump.dbc").write_text(blocks("can.md", "dbc")[0])
    shown = blocks("can.md", "console")[0].splitlines()[1::2]
    for flags, line in zip([[], ["--json"]], shown, strict=True):
        assert (
            tactctl("decode", "--dbc", folder / "pump.dbc", *flags, input="(1.5) can0 101#60096400").stdout
            == line + "\n"
        )


def test_the_profile_examples_pass_check(tactctl, folder):
    config, profile = blocks("profiles.md", "toml")
    (folder / "my-drive.toml").write_text(profile)
    own = '[device.own]\nbus = "main"\nprofile = "my-drive.toml"\nmessage.Command.send = "10ms"'
    (folder / "a.toml").write_text(config + own)
    result = tactctl("check", folder / "a.toml")
    assert (result.returncode, result.stderr) == (0, "")
    assert "left.Set_Input_Vel" in result.stdout and "own.Command" in result.stdout
