"""The Python client, against the built daemon."""

import math
import pickle
import re
import signal
import threading
import time
from fractions import Fraction
from pathlib import Path

import pytest
import tactd as package

from support import wait_for

CONFIG = """
[cycle]
stall = "15s"

[signal.target]
min = 0
max = 120
lease = "60s"

[signal.brief]
lease = "100ms"

[signal.mode]
initial = 0
labels = { 0 = "IDLE", 1 = "RUN" }

[signal.double]
rule = "target * 2"

[sequence.until_run]
steps = [{ wait = "mode == 1" }]
timeout = "60s"
"""


@pytest.fixture
def daemon(tactd):
    daemon = tactd(CONFIG)
    daemon.client()
    return daemon


@pytest.fixture
def c(daemon):
    with package.Client(daemon.socket) as client:
        yield client


def sample(client, name):
    return client.get(name)["signals"][name]


def test_names_may_be_one_several_or_a_list(c):
    assert list(c.get("mode")["signals"]) == ["mode"]
    assert c.get("mode", "t*")["signals"].keys() == c.get(["mode", "target"])["signals"].keys() == {"mode", "target"}
    assert c.get([])["signals"] == {}
    assert c.list()["signals"]["target"]["max"] == 120


@pytest.mark.parametrize(("given", "value"), [("RUN", 1), (True, 1), (2**64 - 1, 2**64 - 1), (Fraction(1, 4), 0.25)])
def test_values_arrive_exactly(c, given, value):
    c.set({"mode": given})
    assert sample(c, "mode")["value"] == value


def test_each_step_reads_the_cycle_after_its_values(c):
    steps = [c.step({"target": value}, "double") for value in range(50)]
    assert [step["signals"]["double"]["value"] for step in steps] == [2 * value for value in range(50)]
    assert len({step["cycle"] for step in steps}) == 50


@pytest.mark.parametrize(
    ("value", "kind"), [(121, "out-of-range"), (math.nan, "not-finite"), (-math.inf, "not-finite")]
)
def test_a_refusal_is_an_exception_with_its_cause(c, value, kind):
    with pytest.raises(package.Refused, match="target") as refused:
        c.set({"mode": 1, "target": value})
    copy = pickle.loads(pickle.dumps(refused.value))
    assert (copy.kind, copy.signal) == (kind, "target")
    assert sample(c, "mode")["value"] == 0


def test_it_renews_and_releases_nothing_by_itself(c):
    c.set({"brief": 1})
    wait_for(lambda: sample(c, "brief")["state"] == "stale", "the lease to end")
    for _ in range(2):
        with pytest.raises(package.Refused, match="release"):
            c.set({"brief": 1})
    c.release()
    c.set({"brief": 1})


def test_leaving_the_block_ends_leases_and_watches(daemon, c):
    with package.Client(daemon.socket) as other:
        other.set({"target": 1})
        watch = other.watch("target")
    assert list(watch) == []
    wait_for(lambda: sample(c, "target")["state"] == "stale", "the lease to end")


def test_a_watch_begins_when_it_is_made_and_commands_may_be_mixed_in(c):
    with pytest.raises(package.Refused, match="did you mean `mode`"):
        c.watch("mdoe")
    seen = []
    for update in c.watch("mode"):
        seen.append(update["signals"]["mode"]["value"])
        if len(seen) == 4:
            break
        c.set({"mode": len(seen)})
    assert seen == [0, 1, 2, 3]
    del update
    wait_for(lambda: c.status()["clients"] == 2, "the watch's connection to close")


def test_estop_does_not_wait_for_another_threads_run(daemon, c):
    def stop():
        wait_for(lambda: "until_run started" in daemon.log(), "the sequence")
        c.estop()

    thread = threading.Thread(target=stop)
    thread.start()
    with pytest.raises(package.Refused, match="estop"):
        c.run("until_run")
    thread.join()
    c.reset("estop")
    c.reload()
    assert c.status()["interlocks"]["estop"]["state"] == "clear"


def test_estop_works_after_ctrl_c_in_a_run(daemon, c):
    def interrupt():
        wait_for(lambda: "until_run started" in daemon.log(), "the sequence")
        signal.pthread_kill(threading.main_thread().ident, signal.SIGUSR1)

    before = signal.signal(signal.SIGUSR1, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            threading.Thread(target=interrupt).start()
            c.run("until_run")
    finally:
        signal.signal(signal.SIGUSR1, before)
    c.estop()
    assert sample(c, "interlock.estop")["value"] == 1


def test_a_daemon_that_does_not_answer_ends_the_connection_for_good(daemon):
    with package.Client(daemon.socket, timeout=0.2) as client:
        daemon.process.send_signal(signal.SIGSTOP)
        time.sleep(0.1)
        with pytest.raises(package.Disconnected, match="timed out"):
            client.set({"target": 1})
        daemon.process.send_signal(signal.SIGCONT)
        with pytest.raises(package.Disconnected, match="closed"):
            client.set({"target": 1})


def test_a_daemon_that_goes_or_is_not_there_is_an_exception(daemon, c):
    watch = c.watch("mode")
    next(watch)
    daemon.stop()
    for attempt in (c.status, lambda: list(watch)):
        with pytest.raises(package.Disconnected):
            attempt()
    with pytest.raises(ConnectionError, match="is tactd running"):
        package.Client(daemon.socket)


def test_the_manuals_first_example_runs(tactd, monkeypatch, capsys):
    daemon = tactd('[signal.flow_target]\nlease = "60s"\n[signal."meter.flow"]\nrule = "flow_target"\n')
    daemon.client()
    monkeypatch.setenv("TACTD_SOCKET", str(daemon.socket))
    manual = (Path(__file__).parents[1] / "docs/python.md").read_text()
    exec(re.search(r"```python\n(.*?)```", manual, re.DOTALL)[1], {})
    assert capsys.readouterr().out.splitlines()[-1].startswith("40")
