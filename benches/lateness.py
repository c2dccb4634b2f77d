"""How late the cycle starts, beside cyclictest at the same period and priority, and what that costs."""

import subprocess
import time
from pathlib import Path

from rig import Goal, Process, print_table, two_bus_loop

SECONDS = 30
PERCENTILES = ("p50", "p90", "p99", "max")
TARGET = 60


def cyclictest(seconds: float) -> dict[str, float]:
    """Its wake-up latencies, in microseconds."""
    options = ["--mlockall", "--priority=80", "--interval=5000", "--nsecs", "--verbose", "--quiet"]
    process = Process("cyclictest", *options, f"--loops={round(seconds * 200)}", stdout=subprocess.PIPE)
    output = process.child.communicate()[0].decode()
    # A sample is `thread: loop: nanoseconds`.
    rows = [[word.strip() for word in line.split(":")] for line in output.splitlines()]
    samples = sorted(int(row[2]) / 1000 for row in rows if len(row) == 3 and all(map(str.isdigit, row)))
    if not samples:
        raise RuntimeError("cyclictest measured nothing: it needs root, or CAP_SYS_NICE and CAP_IPC_LOCK")
    places = (0.5, 0.9, 0.99, 1)
    return {name: samples[round(place * (len(samples) - 1))] for name, place in zip(PERCENTILES, places, strict=True)}


def run(programs: Path, seconds: float) -> list[Goal]:
    with two_bus_loop(programs) as loop:
        start, cpu = time.monotonic(), loop.controller.cpu_seconds()
        flow = loop.hold(TARGET, seconds)
        share = 100 * (loop.controller.cpu_seconds() - cpu) / (time.monotonic() - start)
        cycle, resident = loop.controller.status()["cycle"], loop.controller.resident_kb()
    ours, theirs = cycle["late_us"], cyclictest(seconds)

    print_table(
        [
            ["µs", *PERCENTILES],
            ["cyclictest, lateness", *(theirs[name] for name in PERCENTILES)],
            ["tactd, lateness", *(f"{ours[name]:.2f}" for name in PERCENTILES)],
            ["tactd, work", *(float(cycle["work_us"][name]) for name in PERCENTILES)],
        ]
    )
    print(f"\n{cycle['count']} cycles, {cycle['missed']} missed")
    return [
        Goal("the cycle is real-time", str(cycle["realtime"]), cycle["realtime"]),
        Goal(f"the loop holds {TARGET} L/min", f"{flow:.2f}", abs(flow - TARGET) < 1),
        *(
            Goal(
                f"{name} is 10x lower",
                f"{ours[name]:.2f} against {theirs[name]:.1f} µs",
                ours[name] * 10 <= theirs[name],
            )
            for name in ("p50", "p90")
        ),
        Goal("at most 4% of a core", f"{share:.2f}%", share <= 4),
        Goal("at most 8 MB resident", f"{resident * 1024 / 1e6:.2f} MB", resident * 1024 <= 8e6),
    ]
