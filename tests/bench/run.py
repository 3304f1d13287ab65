"""`./dev bench [PART...]`: the figures of docs/performance.md.

`./dev bench work [OPTIONS]` is the long run of real work.
"""

import os
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

HERE = Path(__file__).resolve().parent
BUILD = HERE.parents[1] / "build"
LIVE_TEST = "python3 -m pytest -p no:cacheprovider -vs tests/live -k"
MANY_TASKS = """sysctl -q kernel.threads-max=99999 kernel.pid_max=99999
echo max >"/sys/fs/cgroup$(cut -d: -f3 /proc/self/cgroup)/pids.max"
"""


def in_guest(script: str, *options: str | Path) -> int:
    return subprocess.run([sys.executable, HERE.parent / "guest/run.py", *options, "--run", "-"],
                          input=script.encode()).returncode


def with_rig(command: str, *options: str) -> int:
    return in_guest(f"python3 tests/bench/{command}", *options, "--timeout", "7200", "--file", HERE,
                    "--file", BUILD / "bench_operations", "--file", BUILD / "floor.bpf.o")


def counted(flag: str = "") -> int:
    return with_rig(f"counted.py {flag}", "--icount")


def natively(part: str) -> int:
    return subprocess.call([sys.executable, HERE / "native.py", part])


def main() -> int:
    if sys.argv[1:2] == ["work"]:
        return subprocess.call([sys.executable, HERE / "work.py", *sys.argv[2:]])
    parts: dict[str, Callable[[], int]] = {
        "guest": counted,
        "docker": lambda: with_rig("docker.py", "--icount"),
        "floor": lambda: counted("--floor"),
        "start": lambda: counted("--start"),
        "fleet": lambda: subprocess.call([sys.executable, HERE / "fleet.py"]),
        "ceiling": lambda: in_guest(
            f"{MANY_TASKS}\nBULKHEAD_SANDBOXES=32768 {LIVE_TEST} last_of_thousands",
            "--memory", "6144"),
        "scale": lambda: counted("--scale"),
        "network": lambda: counted("--network"),
        "names": lambda: subprocess.call(
            [sys.executable, "-m", "pytest", "-p", "no:cacheprovider", "-v",
             "-k", "gets_its_package", HERE.parent / "live/test_egress_clients.py"],
            env={**os.environ, "BULKHEAD_TIMES": "1000"}),
        "bomb": lambda: in_guest(f"{LIVE_TEST} unbounded_fork_bomb", "--icount"),
        "crowd": lambda: in_guest(f"BULKHEAD_CONTAINERS=50 {LIVE_TEST} exit_together"),
        "idle": lambda: natively("idle"),
        "overhead": lambda: natively("overhead"),
        "latency": lambda: natively("latency"),
        "soak": lambda: natively("soak"),
        "inline-soak": lambda: with_rig("native.py soak"),
        "events": lambda: natively("events"),
        "search": lambda: subprocess.call([sys.executable, HERE.parent / "traces/search.py"]),
        "replay": lambda: subprocess.call([sys.executable, HERE.parent / "traces/soak.py"]),
        "stages": lambda: subprocess.call([BUILD / "bench_stages"]),
    }
    wanted = sys.argv[1:] or list(parts)
    parts["quick"] = lambda: counted("--quick")
    if not set(wanted) <= set(parts):
        print(f"the parts are: {', '.join(parts)}; or work alone", file=sys.stderr)
        return 2
    return max(parts[name]() for name in wanted)


if __name__ == "__main__":
    sys.exit(main())
