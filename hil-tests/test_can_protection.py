"""Counters and checksums on CAN, against cantools' AUTOSAR profiles and crccheck, through python-can."""

import functools
import operator

import can
import pytest
from cantools.autosar.end_to_end import compute_profile2_crc, compute_profile5_crc
from crccheck import checksum, crc

from support import PATIENCE, wait_for

IDS = list(range(0x40, 0x50))


def fletcher(data):
    sums = [sum(data[: end + 1]) % 255 for end in range(len(data))]
    return sum(sums) % 255 << 8 | sums[-1]


# The checksum's keys, its bytes at the start of the frame, and its value for a frame. The counter comes next.
SCHEMES = {
    "autosar-1": (
        "width = 8, poly = 0x1D, data-id = [0x23, 0x01], data-id-first = true",
        1,
        lambda frame: crc.Crc8GsmA.calc(b"\x23\x01" + frame[1:]),
    ),
    "autosar-2": (
        f'kind = "crc-8/autosar", data-ids = {[[byte] for byte in IDS]}',
        1,
        lambda frame: compute_profile2_crc(frame, IDS[frame[1] & 15]),
    ),
    "autosar-5": ('kind = "crc-16/ibm-3740", data-id = [0x34, 0x12]', 2, lambda f: compute_profile5_crc(f, 0x1234)),
    "catalogue": ('kind = "CRC-8/SAE-J1850"', 1, lambda frame: crc.Crc8SaeJ1850.calc(frame[1:])),
    "custom": (
        "width = 32, poly = 0xF4ACFB13, init = 0xFFFFFFFF, reflect = true, xor-out = 0xFFFFFFFF",
        4,
        lambda frame: crc.Crc32Autosar.calc(frame[4:]),
    ),
    "xor": ('kind = "xor"', 1, lambda frame: functools.reduce(operator.xor, frame[1:])),
    "sum-of-some": ('kind = "sum", from = 1, to = 6', 1, lambda frame: checksum.Checksum8.calc(frame[1:7])),
    "negated-sum": ('kind = "negated-sum"', 1, lambda frame: -sum(frame[1:]) % 256),
    "fletcher": ('kind = "fletcher-16"', 2, lambda frame: fletcher(frame[2:])),
}


@pytest.mark.parametrize("scheme", SCHEMES)
def test_a_protected_message_is_sealed_when_sent_and_verified_when_received(tactd, cable, scheme):
    keys, size, compute = SCHEMES[scheme]

    def sealed(count, value):
        frame = bytes(size) + bytes([count]).ljust(6 - size, b"\0") + value.to_bytes(2, "little")
        return compute(frame).to_bytes(size, "little") + frame[size:]

    def send(data):
        before = client.bus("a")["rx"]
        bus.send(can.Message(arbitration_id=0x101, is_extended_id=False, data=data))
        wait_for(lambda: client.bus("a")["rx"] > before, "the frame")
        return client.get("ecu.Status.Value")["value"]

    shape = f"""
        fields.Crc = {{ byte = 0, type = "u{8 * size}le" }}
        fields.Alive = {{ byte = {size}, type = "u8", bits = 4 }}
        fields.Value = {{ byte = 6, type = "u16le" }}
        counter = {{ field = "Alive", modulus = 15 }}
        checksum = {{ field = "Crc", {keys} }}
    """
    wire = cable()
    with can.Bus(str(wire.far), interface="slcan", sleep_after_open=0) as bus:
        client = tactd(f"""
            cycle.stall = "30s"
            bus.a.slcan = "{wire.near}"
            [device.ecu]
            bus = "a"
            protocol = "can"
            timeout = "never"
            [device.ecu.message.Status]
            id = 0x101
            {shape}
            [device.ecu.message.Command]
            id = 0x100
            send = "5ms"
            {shape}
            [signal."ecu.Command.Value"]
            safe = 0xBEEF
        """).client()
        frames = [bytes(bus.recv(PATIENCE).data) for _ in range(20)]
        assert frames == [sealed(count % 15, 0xBEEF) for count in range(20)]

        send(sealed(0, 1000))
        assert send(sealed(1, 1001)) == 1001
        assert send(sealed(1, 1002)) == 1001, "a frozen counter refreshes nothing"
        assert send(sealed(2, 1003)[:6] + b"\xea\x03") == 1001, "nor does a wrong checksum"
        assert send(sealed(3, 1004)[:7]) == 1001, "nor does a short frame"
        assert send(sealed(4, 1005)) == 1005
