"""Replays made-up traces of 1 and 10 million records, and prints rate and memory as JSON lines.

Run `./dev build all` first. Exits 1 if the peak grew by more than 1 MiB from the first to the last.
"""

import json
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

BUILD = Path(__file__).resolve().parents[2] / "build"


def replay(trace: Path) -> tuple[float, int]:
    """The seconds that it took, and its peak memory in KiB."""
    start, peak_kib = time.monotonic(), 0
    with subprocess.Popen([BUILD / "bulkhead", "replay", trace],
                          stdout=subprocess.DEVNULL) as process:
        # ru_maxrss would include this interpreter, from before the exec.
        while process.poll() is None:
            status = Path(f"/proc/{process.pid}/status").read_text()
            peak_kib = max([peak_kib, *map(int, re.findall(r"VmHWM:\s*(\d+)", status))])
            time.sleep(0.01)
    if process.returncode != 0:
        sys.exit(f"replay exited with {process.returncode}")
    return time.monotonic() - start, peak_kib


def measure(records: int) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        trace = Path(folder, "soak.trace")
        subprocess.run([BUILD / "trace_maker", "soak", trace, str(records)], check=True)
        runs = [replay(trace) for _ in range(5)]
        return {"records": records, "trace_bytes": trace.stat().st_size,
                "peak_kib": max(peak for _, peak in runs),
                "records_per_second": sorted(round(records / seconds) for seconds, _ in runs)}


def main() -> int:
    peaks = []
    for records in map(int, sys.argv[1:] or ["1000000", "10000000"]):
        figures = measure(records)
        print(json.dumps(figures), flush=True)
        peaks.append(figures["peak_kib"])
    return 0 if peaks[-1] - peaks[0] <= 1024 else 1


if __name__ == "__main__":
    sys.exit(main())
