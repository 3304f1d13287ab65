"""Runs the live tests, or one shell script, in QEMU guests.

Arguments not listed here go to pytest. With no --kernel, a script runs on 6.12 and tests run in
6.1 and 6.12 at once. With no arguments at all, the guests divide the tests between them.
"""

import argparse
import os
import re
import shlex
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from image import GuestError
from kernels import KERNELS
from machine import Guest, run_job
from matrix import NO_GUEST, ROOT, ROWS, Row, agents

BUILT = ("bulkhead", "actor", "bulkhead_*.deb", "bulkhead-*.tar.gz")
USUAL_KERNELS = ["6.1", "6.12"]
NO_TESTS_SELECTED = 5


@dataclass
class Job:
    name: str
    row: Row
    script: str
    passed: int = 0
    failed: int = 0
    status: int = 1
    duration_s: float = 0

    def count(self, line: str) -> None:
        """Reads pytest's line for each test, since a guest that dies prints no summary."""
        if found := re.search(r"\b(PASSED|FAILED|ERROR) +\[ *\d+%\]", line):
            self.passed += found[1] == "PASSED"
            self.failed += found[1] != "PASSED"


def job_files(kernel: str, extra: list[str]) -> dict[str, Path]:
    """The checkout as tests see it: the files that are not product source, and what was built."""
    paths = [ROOT / name for name in
             ("README.md", "setup.cfg", "docs", "packaging", "replay-fixtures", "rules",
              "tests/live", "tools")]
    files = {str(path.relative_to(ROOT)): path for path in paths if path.exists()}
    system = KERNELS[kernel].system
    build = ROOT / "build" / (system.architecture if system.is_foreign else "")
    if system.is_foreign and not (build / "bulkhead").exists():
        raise GuestError(f"run `./dev package --arch {system.architecture}` first")
    files |= {f"build/{path.name}": path for pattern in BUILT for path in build.glob(pattern)}
    for name in extra:
        path = Path(os.path.abspath(name))
        files[str(path.relative_to(ROOT)) if path.is_relative_to(ROOT) else path.name] = path
    return files


def pytest_script(arguments: list[str], modules: tuple[str, ...] = ()) -> str:
    if not any(argument.startswith("tests/") for argument in arguments):
        paths = [f"tests/live/test_{name}.py" for name in modules] or ["tests/live"]
        arguments = [*paths, *arguments]
    # The guest sends whole lines, so -v is what shows progress.
    return shlex.join(["python3", "-m", "pytest", "-p", "no:cacheprovider", "-v", *arguments])


def run_here(job: Job, show: Callable[[str], None]) -> int:
    """In a network namespace that has only loopback."""
    supplies = {f"BULKHEAD_{name.upper()}": str(path) for name, path in job.row.supplies().items()}
    with subprocess.Popen(["unshare", "--net", "sh", "-c", f"ip link set lo up && {job.script}"],
                          env={**os.environ, **supplies, "PATH": "/usr/sbin:/usr/bin:/sbin:/bin"},
                          cwd=ROOT, stdout=subprocess.PIPE, text=True) as process:
        for line in process.stdout or ():
            show(line.rstrip("\n"))
    return process.returncode


def report_matrix(jobs: list[Job]) -> int:
    line = "{:<18}{:>7}{:>8}{:>9}  {}".format
    print("\n" + line("row", "passed", "failed", "time", "").rstrip())
    broken = [job for job in jobs if job.status not in (0, NO_TESTS_SELECTED)]
    for job in jobs:
        print(line(job.name, job.passed, job.failed,
                   "{}:{:02}".format(*divmod(round(job.duration_s), 60)),
                   "did not finish" if job in broken and not job.failed else "").rstrip())
    return int(bool(broken) or not any(job.passed for job in jobs))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--kernel", choices=KERNELS, action="append")
    parser.add_argument("--run", metavar="SCRIPT", type=argparse.FileType(),
                        help="run this bash script (- for stdin) with bulkhead on the PATH")
    parser.add_argument("--file", metavar="PATH", action="append", default=[],
                        help="also copy this file or folder into /job")
    parser.add_argument("--icount", action="store_true",
                        help="one CPU, whose nanoseconds count instructions")
    parser.add_argument("--memory", metavar="MIB", type=int, default=Guest.memory_mib)
    parser.add_argument("--matrix", action="store_true",
                        help="run every row of the matrix, and end with a table")
    parser.add_argument("--row", choices=ROWS, action="append", help="only this row of it")
    parser.add_argument("--timeout", metavar="SECONDS", type=float,
                        help="for each guest (default: 3000, or 10800 with the matrix tests)")
    options, pytest_arguments = parser.parse_known_args()
    if options.run and pytest_arguments:
        parser.error(f"--run takes no pytest arguments: {shlex.join(pytest_arguments)}")
    options.matrix |= bool(options.row)
    if options.run and options.matrix:
        parser.error("--run and --matrix exclude each other")
    kernels = options.kernel or (["6.12"] if options.run else USUAL_KERNELS)
    is_long = options.matrix or os.environ.get("BULKHEAD_MATRIX") == "1"
    if options.matrix:
        jobs = [Job(name, row, pytest_script([*row.options, *pytest_arguments], row.tests))
                for name, row in ROWS.items()
                if name in (options.row or ROWS) and row.kernel in (options.kernel or [row.kernel])]
    elif len(sys.argv) == 1:
        jobs = [Job(kernel, Row(kernel), pytest_script([f"--share={share}/{len(kernels)}"]))
                for share, kernel in enumerate(kernels, 1)]
    else:
        script = options.run.read() if options.run else pytest_script(pytest_arguments)
        # The agent sandboxes take 400 MB, so other runs go without.
        jobs = [Job(kernel, Row(kernel, supplies=agents if is_long else dict), script)
                for kernel in kernels]
    preamble = "export BULKHEAD_MATRIX=1 BULKHEAD_CACHE=/job/cache\n" if is_long else ""
    timeout_s = options.timeout or (10800 if is_long else 3000)

    def run(job: Job) -> None:
        def show(line: str) -> None:
            job.count(line)
            sys.stdout.write(f"[{job.name}] {line}\n" if len(jobs) > 1 else f"{line}\n")
            sys.stdout.flush()

        started = time.monotonic()
        try:
            job.status = run_here(job, show) if job.row.kernel == NO_GUEST else run_job(
                Guest(job.row.kernel, options.icount, options.memory),
                preamble + job.row.preamble + job.script,
                job_files(job.row.kernel, options.file) | job.row.supplies(), show, timeout_s)
        except (GuestError, OSError, subprocess.CalledProcessError) as error:
            print(f"guest {job.name}: {error}", file=sys.stderr)
        job.duration_s = time.monotonic() - started

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(run, jobs))
    return report_matrix(jobs) if options.matrix else max(job.status for job in jobs)


if __name__ == "__main__":
    sys.exit(main())
