"""A scratch cgroup with a sensor on it, and the programs that the benchmarks run inside."""

import contextlib
import json
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

BUILD = Path(__file__).resolve().parents[2] / "build"
IN_GUEST = os.environ.get("BULKHEAD_GUEST") == "1"
RUNS = 5  # of anything that varies from run to run
OPERATIONS = ["getppid", "read", "open_read", "open_write", "connect", "fork", "exec"]
BUDGET = {"tasks": 512, "memory": "2GiB", "cpu": {"cores": 4, "for": "30s"}, "lifetime": "10h"}
RULES = [("exec", "process.executable|glob", "**/tool-{}"),
         ("exec", "process.args|contains", "--flag-{}"),
         ("write", "bulkhead.host_path|prefix", "/srv/data-{}/"),
         ("connect", "bulkhead.host_path|regex", "service-{}[.]sock$")]


def cgroup_root() -> Path:
    mounts = (line.split() for line in Path("/proc/self/mounts").read_text().splitlines())
    return Path(next(mount[1] for mount in mounts if mount[2] == "cgroup2"))


def bpftool(kind: str) -> list[dict[str, Any]]:
    return list(json.loads(subprocess.check_output(["/usr/sbin/bpftool", "--json", kind, "list"])))


def machine_busy_ns() -> int:
    """The time that the first CPU has spent on any task."""
    return int(Path("/proc/schedstat").read_text().partition("cpu0")[2].split()[6])


class Rig:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.scope = cgroup_root() / folder.name
        self.work = folder / "a/work"
        self.decoy = folder / "protected/decoy"
        for path in (self.scope, self.work, self.decoy.parent):
            path.mkdir(parents=True)

    def policy(self, profiles: int = 1, rules: int = 0, budgets: bool = False) -> dict[str, Any]:
        """Sandbox `box-N-...` gets profile N, which may write to the work folder."""
        return {
            "version": 1,
            "lists": {"protected_paths": [str(self.decoy.parent)]},
            "sandboxes": [{"name": f"job-{n}",
                           "match": {"cgroup": f"/{self.scope.name}/box-{n}-*"},
                           "allow": {"write": [str(self.work), "/tmp", f"/srv/job-{n}"]},
                           **({"budget": BUDGET} if budgets else {}),
                           "respond": {"escape": "kill"}} for n in range(profiles)],
            "rules": [{"id": f"local.rule_{n}", "title": f"Rule {n}", "severity": "low",
                       "on": RULES[n % 4][0], "match": {RULES[n % 4][1]: RULES[n % 4][2].format(n)},
                       "action": "alert"} for n in range(rules)],
        }

    def inside(self, name: str, *command: str | Path) -> list[str]:
        """The command, wrapped so that it runs in the cgroup `name`."""
        (self.scope / name).mkdir(exist_ok=True)
        return ["sh", "-c", 'echo $$ > "$0" && exec "$@"', f"{self.scope / name}/cgroup.procs",
                *map(str, command)]

    def time_operations(self, window_ms: int, *, sandboxed: bool = True,
                        seccomp: bool = False, names: list[str] = OPERATIONS) -> dict[str, float]:
        # With random addresses, the cost of a fork varies by more than a sensor adds to it.
        command = ["setarch", "-R", str(BUILD / "bench_operations"), str(self.work), str(window_ms),
                   *(["seccomp"] if seccomp else []), *names]
        lines = subprocess.check_output(self.inside("box-0-a", *command) if sandboxed else command)
        return {name.decode(): float(ns) for name, ns in map(bytes.split, lines.splitlines())}

    @contextlib.contextmanager
    def crowd(self, count: int, profiles: int) -> Iterator[None]:
        """That many idle sandboxes."""
        sleepers = [subprocess.Popen(self.inside(f"box-{n % profiles}-{n}", "sleep", "3600"))
                    for n in range(count)]
        try:
            yield
        finally:
            for sleeper in sleepers:
                sleeper.kill()
                sleeper.wait()

    def touch_decoy(self) -> None:
        subprocess.run(self.inside("box-0-proof", "touch", self.decoy), stderr=subprocess.DEVNULL)

    @contextlib.contextmanager
    def sensor(self, hooks: str, policy: dict[str, Any], *options: str,
               host_wide: bool = False) -> Iterator["Running"]:
        assert IN_GUEST or not host_wide, "only a guest may be watched whole"
        scope: list[str | Path] = [] if host_wide else ["--scope", self.scope]
        (self.folder / "policy.yaml").write_text(json.dumps(policy))
        output = self.folder / "records"
        output.write_text("")
        last_map = max((found["id"] for found in bpftool("map")), default=0)
        process = subprocess.Popen([BUILD / "bulkhead", "run", *scope,
                                    "--hooks", hooks, "--rules", self.folder / "policy.yaml",
                                    "--state-dir", self.folder / "state", "--output", output,
                                    *options])
        try:
            running = Running(process, output, last_map)
            running.wait_for('"sensor.started"')
            yield running
            self.touch_decoy()  # a figure counts only if the sensor was alive
            running.wait_for(str(self.decoy))
        finally:
            process.terminate()
            process.wait()


class Running:
    def __init__(self, process: "subprocess.Popen[bytes]", output: Path,
                 last_other_map: int) -> None:
        self.last_other_map = last_other_map
        self.process = process
        self.output = output

    def wait_for(self, text: str) -> None:
        deadline = time.monotonic() + 300
        while text.encode() not in self.output.read_bytes():
            if self.process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"the sensor never wrote {text}")
            time.sleep(0.2)

    def memory_mib(self) -> tuple[float, float]:
        """Resident memory and all BPF maps of its programs. What it has mapped counts in both."""
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        maps = [found for found in bpftool("map") if found["id"] > self.last_other_map]
        return (int(status.partition("VmRSS:")[2].split()[0]) / 2**10,
                sum(found["bytes_memlock"] for found in maps) / 2**20)

    def show_memory(self, when: str) -> None:
        print("{}: {:.1f} MiB resident, {:.1f} MiB of maps".format(when, *self.memory_mib()),
              flush=True)

    def cpu_ns(self) -> int:
        threads = Path(f"/proc/{self.process.pid}/task").iterdir()
        return sum(int((thread / "schedstat").read_text().split()[0]) for thread in threads)


@contextlib.contextmanager
def scratch_rig() -> Iterator[Rig]:
    with tempfile.TemporaryDirectory(prefix="bulkhead-bench-", dir="/var/tmp") as name:
        rig = Rig(Path(name))
        try:
            yield rig
        finally:
            (rig.scope / "cgroup.kill").write_text("1")
            while "populated 1" in (rig.scope / "cgroup.events").read_text():
                time.sleep(0.05)
            for folder, _, _ in os.walk(rig.scope, topdown=False):
                os.rmdir(folder)


def print_table(title: str, base: dict[str, float], others: dict[str, dict[str, float]],
                base_name: str = "No sensor") -> None:
    print(f"\n{title}\n| Operation | {base_name} | {' | '.join(others)} |")
    for name, cost in base.items():
        ratios = " | ".join(f"{figures[name] / cost:.3f}" for figures in others.values())
        print(f"| {name} | {cost:,.0f} | {ratios} |", flush=True)


def spread(figures: list[float], form: str) -> str:
    """The median, then the least and the most."""
    return f"{statistics.median(figures):{form}} ({min(figures):{form}} to {max(figures):{form}})"
