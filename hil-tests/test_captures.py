"""Recordings of real instruments, played into the daemon and compared value by value with pynmea2 and pyubx2."""

import io
import time

import pynmea2
import pytest
from pyubx2 import UBXReader

from support import PATIENCE

KNOT = 1852 / 3600
WIND_UNITS = {"N": KNOT, "K": 1 / 3.6, "M": 1}
GPS = """
[cycle]
period = "1ms"
stall = "1min"
[bus.line]
uart = "{path}"
baud = 115200
[device.gps]
bus = "line"
protocol = "nmea"
timeout = "never"
[device.ubx]
bus = "line"
protocol = "frames"
timeout = "never"
[device.ubx.frame]
start = "B5 62"
length = {{ byte = 4, type = "u16le", add = 8 }}
id = {{ byte = 2, type = "u16be" }}
payload = 6
checksum = {{ kind = "fletcher-8", from = 2 }}
"""
# For each message, its id, and the byte, type and other keys of each field, under pyubx2's names.
UBX = {
    "ACK-ACK": (0x0501, {"clsID": (0, "u8"), "msgID": (1, "u8")}),
    "ACK-NAK": (0x0500, {"clsID": (0, "u8"), "msgID": (1, "u8")}),
    "CFG-VALGET": (0x068B, {"version": (0, "u8"), "layer": (1, "u8"), "position": (2, "u16le")}),
    "ESF-MEAS": (0x1002, {"timeTag": (0, "u32le"), "numMeas": (4, "u16le", "bit = 11, bits = 5"), "id": (6, "u16le")}),
    "MON-HW": (0x0A09, {"noisePerMS": (16, "u16le"), "agcCnt": (18, "u16le"), "aStatus": (20, "u8")}),
    "NAV-EOE": (0x0161, {"iTOW": (0, "u32le")}),
    "NAV-SAT": (0x0135, {"numSvs": (5, "u8"), "elev_01": (11, "i8"), "prRes_01": (14, "i16le", "scale = 0.1")}),
    "NAV-SIG": (0x0143, {"iTOW": (0, "u32le"), "numSigs": (5, "u8"), "cno_01": (14, "u8")}),
    "NAV-TIMEGPS": (0x0120, {"fTOW": (4, "i32le"), "week": (8, "i16le"), "weekValid": (11, "u8", "bit = 1")}),
    "RXM-SFRBX": (0x0213, {"gnssId": (0, "u8"), "svId": (1, "u8"), "dwrd_01": (8, "u32le")}),
}


def ubx_tables():
    for identity, (number, fields) in UBX.items():
        yield f"[device.ubx.message.{identity.replace('-', '_')}]\nid = {number}\n"
        for name, (byte, kind, *more) in fields.items():
            keys = ", ".join([f"byte = {byte}", f'type = "{kind}"', *more])
            yield f"fields.{name} = {{ {keys} }}\n"


def number(value, scale=1.0):
    return None if value in (None, "") else float(value) * scale


def seconds(stamp):
    return stamp and stamp.hour * 3600 + stamp.minute * 60 + stamp.second + stamp.microsecond / 1e6


def eastward(value, letter):
    return number(value, {"E": 1, "W": -1}[letter]) if letter else None


def position(it):
    return {"latitude": it.latitude if it.lat else None, "longitude": it.longitude if it.lon else None}


def nmea_fields(it):
    """Whether a sentence has a fix, the fields that need one, and those that do not. None is `invalid`."""
    match it.sentence_type:
        case "GGA":
            fix = {"altitude": it.altitude, "hdop": number(it.horizontal_dil), "geoid_separation": number(it.geo_sep)}
            rest = {"time": seconds(it.timestamp), "quality": it.gps_qual, "satellites": number(it.num_sats)}
            return it.is_valid, fix | position(it), rest
        case "RMC":
            fix = {"speed": number(it.spd_over_grnd, KNOT), "course": it.true_course}
            fix["variation"] = eastward(it.mag_variation, it.mag_var_dir)
            date = {part: getattr(it.datestamp, part, None) for part in ("day", "month", "year")}
            return it.status == "A", fix | position(it), {"time": seconds(it.timestamp)} | date
        case "GLL":
            return it.is_valid, position(it), {"time": seconds(it.timestamp)}
        case "VTG":
            fix = {"course": it.true_track, "magnetic_course": number(it.mag_track)}
            return it.faa_mode != "N", fix | {"speed": number(it.spd_over_grnd_kts, KNOT)}, {}
        case "GSA":
            fix = {name: number(getattr(it, name)) for name in ("pdop", "hdop", "vdop")}
            return it.is_valid, fix, {"fix": number(it.mode_fix_type)}
        case "ZDA":
            year = it.year and (it.year if it.year >= 100 else it.year + 2000)
            return True, {"time": seconds(it.timestamp), "day": it.day, "month": it.month, "year": year}, {}
        case "HDT" | "HDM":
            return True, {"heading": number(it.heading)}, {}
        case "HDG":
            return True, {"heading": number(it.heading), "variation": eastward(it.variation, it.var_dir)}, {}
        case "ROT":
            return it.status != "V", {"rate": number(it.rate_of_turn)}, {}
        case "VHW":
            return True, {"heading": number(it.heading_true), "speed": number(it.water_speed_knots, KNOT)}, {}
        case "DPT":
            return True, {"depth": number(it.depth), "offset": number(it.offset)}, {}
        case "DBT":
            return True, {"depth": number(it.depth_meters)}, {}
        case "MTW":
            return True, {"temperature": number(it.temperature)}, {}
        case "MWV":
            speed = number(it.wind_speed, WIND_UNITS[it.wind_speed_units])
            return it.is_valid, {"angle": number(it.wind_angle), "speed": speed}, {}
    return True, {}, {}


def nmea_values(line):
    """What a line should give, or None if it is no sentence with a right checksum."""
    # A `$` within a line begins a new sentence, and ends a damaged one.
    text = line.decode("latin-1").replace("!", "$").rpartition("$")[2]
    try:
        sentence = pynmea2.parse(f"${text}", check=True)
    except pynmea2.SentenceTypeError:
        return {}
    except pynmea2.ParseError:
        return None
    has_fix, measured, rest = nmea_fields(sentence)
    name = sentence.sentence_type + ("_T" if sentence.sentence_type == "MWV" and sentence.reference == "T" else "")
    fields = (measured if has_fix else dict.fromkeys(measured)) | rest
    return {f"gps.{name}.{field}": value for field, value in fields.items()}


def ubx_values(frame):
    if int.from_bytes(frame[2:4]) not in (known for known, _ in UBX.values()):
        return {}
    message = UBXReader.parse(frame)
    prefix = f"ubx.{message.identity.replace('-', '_')}"
    return {f"{prefix}.{name}": getattr(message, name) for name in UBX[message.identity][1]}


def play(tactd, pty, pieces):
    """Writes each piece, and checks its values before a later one replaces them. Returns how many it checked."""
    line = pty()
    client = tactd(GPS.format(path=line.path) + "".join(ubx_tables())).client()
    client.wait_for_bus("line")
    frames, checked, expected = 0, 0, {}

    def check():
        deadline = time.monotonic() + PATIENCE
        while (count := client.bus("line")["rx"]) < frames and time.monotonic() < deadline:
            time.sleep(0.001)
        assert count == frames
        readings = client.call("get", signals=list(expected) or ["*"])["signals"]
        for name, value in expected.items():
            wanted = ("invalid", readings[name]["value"]) if value is None else ("good", pytest.approx(value, abs=1e-9))
            assert (readings[name]["state"], readings[name]["value"]) == wanted, f"{name} at frame {frames}"
        return len(expected)

    for raw, values in pieces:
        if expected.keys() & (values or {}).keys():
            checked += check()
            expected.clear()
        line.write(raw)
        frames += values is not None
        expected.update(values or {})
    checked += check()
    print(f"{frames} frames, {checked} values")
    return checked


@pytest.mark.parametrize("name", ["marine-plotter", "pypilot", "sailing-instruments"])
def test_nmea_gives_the_values_of_pynmea2(name, corpus, tactd, pty):
    lines = (corpus / f"nmea/{name}.nmea").read_bytes().splitlines(keepends=True)
    assert play(tactd, pty, ((line, nmea_values(line)) for line in lines)) > len(lines) / 4


@pytest.mark.parametrize("name", ["esf", "inf", "mixed-nmea-ubx-nofix", "mon", "x20p-nav-sat-sfrbx"])
def test_ubx_gives_the_frames_and_values_of_pyubx2(name, corpus, tactd, pty):
    capture = (corpus / f"ubx/{name}.ubx").read_bytes()
    pieces, played = [], 0
    for raw, _ in UBXReader(io.BytesIO(capture), parsing=False):
        end = capture.index(raw, played) + len(raw)
        values = nmea_values(raw) if raw.startswith(b"$") else ubx_values(raw)
        pieces.append((capture[played:end], values))
        played = end
    # The INF messages hold only text: for them, the count of frames is the check.
    assert play(tactd, pty, pieces) > 0 or (name == "inf" and pieces)
