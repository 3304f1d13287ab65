"""Figures in real time, on a scratch cgroup: with the tracepoint set, or in a guest with inline.

Every load here is finite: at most about 1,000 processes live at once.
"""

import os
import select
import signal
import subprocess
import sys
import time
from collections import Counter, defaultdict

from rig import IN_GUEST, RUNS, Rig, scratch_rig, spread

HOOKS = "inline" if IN_GUEST else "tracepoint"


def overhead(rig: Rig) -> None:
    ratios = defaultdict(list)
    for _ in range(RUNS):
        base = rig.time_operations(300)
        with rig.sensor(HOOKS, rig.policy()):
            for name, cost in rig.time_operations(300).items():
                ratios[name].append(cost / base[name])
    for name, figures in ratios.items():
        print(f"{name}: {spread(figures, '.2f')}")


def idle(rig: Rig) -> None:
    """Each neighbour is a sandbox of the same top-level cgroup, and never stops."""
    with rig.sensor(HOOKS, rig.policy(200, 500, budgets=True)) as sensor, rig.crowd(1000, 200):
        for name, kind in (("busy", "has no budget"), ("box-0-busy", "is sampled each second")):
            neighbour = subprocess.Popen(rig.inside(name, "sh", "-c", "while :; do :; done"))
            time.sleep(20)
            shares = []
            for _ in range(RUNS):
                before_ns = sensor.cpu_ns()
                time.sleep(61)  # takes in the slowest of its timers
                shares.append((sensor.cpu_ns() - before_ns) / 61e7)
            neighbour.kill()
            neighbour.wait()
            sensor.show_memory(f"1,000 idle sandboxes, beside a busy one that {kind}: "
                               f"{spread(shares, '.3f')}% of a core")


def soak(rig: Rig) -> None:
    processes, sandboxes = (25_000, 1000) if IN_GUEST else (250_000, 2500)
    with rig.sensor(HOOKS, rig.policy()) as sensor:
        for round_ in range(1, 7):
            made = 0.0
            while made < processes:
                costs = rig.time_operations(1000, names=["fork", "exec", "open_write", "connect"])
                made += 1e9 / costs["fork"] + 1e9 / costs["exec"]
            for _ in range(sandboxes):
                subprocess.run(rig.inside("box-0-short", "true"), check=True)
            sensor.show_memory(f"{HOOKS}, after {round_ * processes:,} processes and "
                               f"{round_ * sandboxes:,} sandboxes")


def times_to_kill(rig: Rig) -> dict[str, list[float]]:
    """From just before the act, which a waiting shell does as soon as it is told to."""
    to_alert, to_empty = [], []
    with rig.sensor(HOOKS, rig.policy()) as sensor, sensor.output.open("rb") as records:
        for n in range(300):
            script = f"sleep 60 & echo; read go; : > {rig.decoy}-{n}-; wait"
            box = subprocess.Popen(rig.inside(f"box-0-{n}", "sh", "-c", script),
                                   stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)
            assert box.stdin and box.stdout
            box.stdout.readline()
            time.sleep(0.02)
            events = os.open(rig.scope / f"box-0-{n}/cgroup.events", os.O_RDONLY)
            seen, alert_ns, empty_ns = b"", 0, 0
            start_ns = time.monotonic_ns()
            box.stdin.write(b"\n")
            while not (alert_ns and empty_ns):
                select.select([], [], [], 0.0001)
                seen += records.read()
                elapsed_ns = time.monotonic_ns() - start_ns
                if not alert_ns and f"decoy-{n}-".encode() in seen:
                    alert_ns = elapsed_ns
                if not empty_ns and b"populated 0" in os.pread(events, 100, 0):
                    empty_ns = elapsed_ns
                assert elapsed_ns < 10e9, "no alert, or no kill"
            assert box.wait() == -signal.SIGKILL
            os.close(events)
            to_alert.append(alert_ns / 1e6)
            to_empty.append(empty_ns / 1e6)
    return {"the alert line": sorted(to_alert), "an empty cgroup": sorted(to_empty)}


def latency(rig: Rig) -> None:
    runs = [times_to_kill(rig) for _ in range(RUNS)]
    for name in runs[0]:
        median, p99 = (spread([run[name][rank] for run in runs], ".1f") for rank in (150, 296))
        print(f"from the act to {name}: median {median} ms, p99 {p99} ms")


# Each write is to a file of its own name, so that the kernel folds none into another.
PACED_WRITER = """
import os, sys, time
folder, rate, count = os.open(sys.argv[1], os.O_PATH), int(sys.argv[2]), int(sys.argv[3])
start = time.monotonic()
for n in range(count):
    if n % 25 == 0:
        time.sleep(max(0, start + n / rate - time.monotonic()))
    os.close(os.open(str(n % 10000), os.O_WRONLY, dir_fd=folder))
print(count / (time.monotonic() - start))
"""


def events(rig: Rig) -> None:
    """From four sandboxes, since one may send only 10,000 of a kind each second."""
    rate, count = 5250, 105_000
    for name in range(10000):
        (rig.work / str(name)).touch()
    with rig.sensor(HOOKS, rig.policy(), "--events", "write") as sensor:
        before_ns = sensor.cpu_ns()
        writers = [subprocess.Popen(rig.inside(f"box-0-{n}", sys.executable, "-IBSc", PACED_WRITER,
                                               rig.work, str(rate), str(count)),
                                    stdout=subprocess.PIPE) for n in range(4)]
        reached = sum(float(writer.communicate()[0]) for writer in writers)
        time.sleep(2)
        cost_us = (sensor.cpu_ns() - before_ns) / 4e3 / count
        with sensor.output.open("rb") as lines:
            kinds = Counter("loss" if b'"sensor.loss"' in line else "event" for line in lines
                            if b'"sensor.loss"' in line or b'"action":"write"' in line)
    print(f"plain events to a file: {kinds['event']:,} of {4 * count:,}, at {reached:,.0f} a second"
          f" and {cost_us:.0f} µs of CPU each; loss records: {kinds['loss']}")
    assert kinds["event"] == 4 * count and not kinds["loss"] and reached >= 20_000


PARTS = {"overhead": overhead, "idle": idle, "latency": latency, "soak": soak, "events": events}

if __name__ == "__main__":
    for part in sys.argv[1:] or PARTS:
        with scratch_rig() as scratch:
            PARTS[part](scratch)
