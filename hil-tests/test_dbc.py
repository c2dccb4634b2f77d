"""DBC files and candump logs from the field, against cantools."""

import json
import math
import random
import re
import subprocess

import can
import cantools
import pytest

from support import program, wait_for

FRAMES_EACH = 4


def dbc_files(corpus):
    files = sorted(path for path in (corpus / "dbc").rglob("*") if path.suffix.lower() == ".dbc")
    assert files
    return files


@pytest.fixture(scope="module")
def databases(corpus):
    """Each file that cantools loads, even if only by overlooking its flaws."""
    loaded = {}
    for path in dbc_files(corpus):
        try:
            loaded[path] = cantools.database.load_file(path, "dbc", strict=False)
        except cantools.database.UnsupportedDatabaseFormatError:
            continue
    return loaded


def selections(tree):
    """Multiplexer values that between them reach every signal of a cantools signal tree."""
    found = [{}]
    for node in (node for node in tree if isinstance(node, dict)):
        ((name, pages),) = node.items()
        found[0][name] = next(iter(pages), 0)
        found += [{name: value} | below for value, page in pages.items() for below in selections(page)]
    return [found[0] | selection for selection in found]


def with_raw(data, signal, raw):
    """`data` with the bits of one signal replaced."""
    start = signal.start
    if signal.byte_order == "big_endian":
        start = 8 * len(data) - (start ^ 7) - signal.length
    order = signal.byte_order.removesuffix("_endian")
    mask = (1 << signal.length) - 1
    return (int.from_bytes(data, order) & ~(mask << start) | (raw & mask) << start).to_bytes(len(data), order)


def reference(message, data):
    """What cantools makes of a frame. Where signals overlap it gives up, so it is asked for each alone."""
    try:
        return message.decode(data, decode_choices=False)
    except cantools.database.DecodeError:
        if message.is_multiplexed():
            raise
    alone = (cantools.database.Message(0, "", message.length, [signal], strict=False) for signal in message.signals)
    return {name: value for one in alone for name, value in one.decode(data, decode_choices=False).items()}


def random_frames(database, seed):
    """Frames on every page of every message, each with its message and the values that cantools gives it."""
    generator = random.Random(seed)
    by_id = {(message.frame_id, message.is_extended_frame): message for message in database.messages}
    for message in by_id.values():
        for selection in selections(message.signal_tree) * FRAMES_EACH:
            data = generator.randbytes(message.length)
            try:
                for name, raw in selection.items():
                    data = with_raw(data, message.get_signal_by_name(name), raw)
                yield message, data, reference(message, data)
            except cantools.database.DecodeError:
                continue


def log_line(message, data):
    can_id = f"{message.frame_id:08X}" if message.is_extended_frame else f"{message.frame_id:03X}"
    return f"(1.5) can0 {can_id}#{'#0' if len(data) > 8 else ''}{data.hex()}\n"


def as_json(values):
    return {name: value if math.isfinite(value) else None for name, value in values.items()}


def assert_same(ours, theirs, context):
    """To the last bit, but that cantools scales integers by integers without going through a double."""
    assert ours.keys() == theirs.keys(), context
    for name, value in as_json(theirs).items():
        is_rounded = isinstance(ours[name], float) and isinstance(value, int) and abs(value) > 2**53
        assert ours[name] == (pytest.approx(value, rel=1e-15) if is_rounded else value), (context, name)


def decoded(tactctl, dbc, *arguments, **options):
    result = tactctl("decode", "--json", "--dbc", dbc, *arguments, **options)
    assert result.returncode == 0, result.stderr
    return [json.loads(line) for line in result.stdout.splitlines()]


def test_every_file_loads_and_each_message_is_decoded_or_named_as_left_out(corpus, tactctl):
    for path in dbc_files(corpus):
        written = re.findall(r"(?m)^\s*BO_ (\d+) (?!VECTOR__INDEPENDENT)\w+ ?:", path.read_text("latin-1"))
        ids = [int(number) for number in written]
        possible = {f"{n & 0x1FFFFFFF:08X}" if n > 0x7FF else f"{n:03X}" for n in ids if not n & 0x60000000}
        frames = decoded(tactctl, path, input="".join(f"{can_id}##0{'00' * 64}\n" for can_id in possible))
        checked = tactctl("check", path)
        assert checked.returncode == 0, checked.stderr
        left_out = len(re.findall("message `.*` is left out", checked.stdout + checked.stderr))
        assert len(frames) + left_out == len(ids), path


def test_random_frames_decode_to_the_values_of_cantools(databases, tactctl):
    undecodable = set()
    for path, database in databases.items():
        frames = list(random_frames(database, seed=1))
        lines = decoded(tactctl, path, input="".join(log_line(message, data) for message, data, _ in frames))
        assert [line["message"] for line in lines] == [message.name for message, _, _ in frames], path
        for line, (message, data, values) in zip(lines, frames, strict=True):
            assert_same(line["signals"], values, f"{path} {log_line(message, data)}")
        undecodable |= {message.name for message in database.messages} - {message.name for message, _, _ in frames}
    assert undecodable == {"Message1", "MRR_Detection_022"}, "only those with a signal past their end"


def between_steps(message, values, generator):
    """Each value moved by less than half a step, so that it has to be rounded."""
    for name, value in values.items():
        signal = message.get_signal_by_name(name)
        is_rounded = not (signal.is_multiplexer or signal.is_float) and signal.length <= 32
        yield name, value + generator.uniform(-0.45, 0.45) * signal.scale if is_rounded else value


def encoded(message, values):
    """What cantools sends for these values, unless the message's signals overlap."""
    try:
        message.refresh(strict=True)
    except cantools.database.Error:
        return None
    return message.encode(values, strict=False)


def test_random_values_encode_to_the_bytes_of_cantools(databases):
    if not (encoder := program("examples/dbc_encode")).exists():
        pytest.skip("needs `cargo build --examples`")
    generator, compared = random.Random(3), 0
    for path, database in databases.items():
        requests, expected = [], []
        for message, _, values in random_frames(database, seed=2):
            values = dict(between_steps(message, values, generator))
            if all(map(math.isfinite, values.values())) and (wanted := encoded(message, values)) is not None:
                requests.append(json.dumps({"message": message.name, "id": message.frame_id, "signals": values}))
                expected.append(wanted.hex().upper())
        lines = "".join(request + "\n" for request in requests)
        result = subprocess.run([encoder, path], input=lines, text=True, capture_output=True, check=True)
        for request, wanted, line in zip(requests, expected, result.stdout.splitlines(), strict=True):
            assert re.sub(r"\w+#(#.)?", "", line) == wanted, f"{path} {request}"
        compared += len(requests)
    assert compared > 1000


def car_log(corpus):
    """The DBC of a car, and the frames of a drive that it knows, each with its message."""
    dbc = corpus / "dbc/devices/motec-sample-car.dbc"
    by_id = {message.frame_id: message for message in cantools.database.load_file(dbc).messages}
    frames = list(can.CanutilsLogReader(corpus / "can/motec-sample-car.log"))
    return dbc, frames, [(frame, by_id[frame.arbitration_id]) for frame in frames if frame.arbitration_id in by_id]


def test_a_cars_log_decodes_to_the_values_of_cantools(corpus, tactctl):
    dbc, _, known = car_log(corpus)
    lines = decoded(tactctl, dbc, corpus / "can/motec-sample-car.log")
    assert known
    for line, (frame, message) in zip(lines, known, strict=True):
        assert line == {"time": frame.timestamp, "message": message.name, "signals": message.decode(frame.data, False)}


def test_a_cars_log_played_over_slcan_reaches_the_daemon_whole(corpus, tactd, cable):
    dbc, frames, known = car_log(corpus)
    wire = cable()
    with can.Bus(str(wire.far), interface="slcan", sleep_after_open=0) as bus:
        client = tactd(f"""
            cycle.stall = "30s"
            bus.a.slcan = "{wire.near}"
            device.car = {{ bus = "a", protocol = "can", dbc = "{dbc}", timeout = "never" }}
        """).client()
        client.wait_for_bus("a")
        messages, expected = {frame.arbitration_id: message for frame, message in known}, {}
        for count, frame in enumerate(frames, 1):
            bus.send(frame)
            if message := messages.get(frame.arbitration_id):
                values = message.decode(frame.data, decode_choices=False)
                expected |= {f"car.{message.name}.{name}": value for name, value in values.items()}
            if count % 500 == 0 or count == len(frames):
                wait_for(lambda count=count: client.bus("a")["rx"] == count, f"frame {count}")
                assert client.values("car.*") == expected
    assert client.bus("a")["dropped"] == 0


def test_an_nmea_2000_log_decodes_by_pgn(corpus, databases, tactctl):
    def pgn(can_id):
        fields = cantools.j1939.frame_id_unpack(can_id)
        return fields.data_page, fields.pdu_format, fields.pdu_specific if fields.pdu_format >= 240 else 0

    dbc, log = corpus / "dbc/devices/canboat-nmea2000.dbc", corpus / "can/nmea2000-autopilot.log"
    by_pgn = {pgn(message.frame_id): message for message in databases[dbc].messages}
    frames = [
        (by_pgn.get(pgn(int(can_id, 16))), bytes.fromhex(data))
        for can_id, data in re.findall(r" (\w{8})#(\w*)", log.read_text())
    ]
    frames = [(message, data) for message, data in frames if message and len(data) >= message.length]
    compared = set()
    for line, (message, data) in zip(decoded(tactctl, dbc, log), frames, strict=True):
        assert line["message"] == message.name
        try:
            values = message.decode(data, decode_choices=False)
        except cantools.database.DecodeError:
            continue
        assert_same(line["signals"], values, data.hex())
        compared.add(message.name)
    assert "PGN_127250_vesselHeading" in compared
