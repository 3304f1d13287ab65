"""Runs in a counting guest: the cost of real work in a container with Docker's defaults."""

import json
import statistics
import subprocess
import sys
from pathlib import Path

from rig import Rig, print_table, scratch_rig

IMAGE = "localhost/bulkhead-bench:1"
# Importing the guest's /usr would take an hour, so it is linked into the image's one layer.
MAKE_IMAGE = f"""
systemctl start docker
tar -C / -c bin lib lib64 sbin etc/alternatives etc/ld.so.cache etc/passwd etc/ssl \\
    --no-recursion tmp root | docker import - {IMAGE}
layer=$(docker inspect --format '{{{{.GraphDriver.Data.UpperDir}}}}' {IMAGE})
unshare --mount sh -c 'umount /usr/lib/modules && cp -al /usr "$0"' "$layer"
mkdir -p "$layer/opt/tests"
cp -r {Path(__file__).parent} "$layer/opt/tests"
"""


def in_container(rig: Rig, verb: str) -> bytes:
    return subprocess.check_output(
        ["docker", "run", "--rm", "--network=none", f"--volume={rig.work}:/work", "--workdir=/work",
         IMAGE, "python3", "-B", "/opt/tests/bench/jobs.py", verb])


def measure(rig: Rig, times: int) -> dict[str, float]:
    runs = [json.loads(in_container(rig, "run")) for _ in range(times)]
    print(*runs, sep="\n", flush=True)
    return {name: statistics.mean(run[name] for run in runs) for name in runs[0]}


def main() -> None:
    times = int(sys.argv[1])
    subprocess.run(["sh", "-ec", MAKE_IMAGE], check=True, stdout=subprocess.DEVNULL)
    with scratch_rig() as rig:
        policy = rig.policy()
        policy["sandboxes"].append({**policy["sandboxes"][0], "name": "container",
                                    "match": {"runtime": "docker"}})
        in_container(rig, "prepare")
        in_container(rig, "run")  # fills the page cache
        base = measure(rig, times)
        with rig.sensor("inline", policy, host_wide=True) as sensor:
            figures = {"first run, which hashes the programs": measure(rig, 1),
                       "inline": measure(rig, times)}
            records = list(map(json.loads, sensor.output.read_bytes().splitlines()))
        assert any(record.get("bulkhead", {}).get("sandbox", {}).get("profile") == "container"
                   for record in records), "the container was not watched"
        print("alerts:", [record["rule"]["id"] for record in records
                          if record["event"]["kind"] == "alert"])
        print_table("Real work in Docker: instructions, then ratios", base, figures)


if __name__ == "__main__":
    main()
