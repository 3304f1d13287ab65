"""Runs in a counting guest: the cost of real work in a container with Docker's defaults."""

import json
import statistics
import subprocess
from pathlib import Path

from rig import RUNS, Rig, scratch_rig, spread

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


def measure(rig: Rig, times: int) -> dict[str, list[float]]:
    runs = [json.loads(in_container(rig, "run")) for _ in range(times)]
    return {name: [run[name] for run in runs] for name in runs[0]}


def main() -> None:
    subprocess.run(["sh", "-ec", MAKE_IMAGE], check=True, stdout=subprocess.DEVNULL)
    with scratch_rig() as rig:
        policy = rig.policy()
        policy["sandboxes"].append({**policy["sandboxes"][0], "name": "container",
                                    "match": {"runtime": "docker"}})
        in_container(rig, "prepare")
        in_container(rig, "run")  # fills the page cache
        base = measure(rig, RUNS)
        with rig.sensor("inline", policy, host_wide=True) as sensor:
            first, later = measure(rig, 1), measure(rig, RUNS)
            records = list(map(json.loads, sensor.output.read_bytes().splitlines()))
        assert any(record.get("bulkhead", {}).get("sandbox", {}).get("profile") == "container"
                   for record in records), "the container was not watched"
        print("alerts:", [record["rule"]["id"] for record in records
                          if record["event"]["kind"] == "alert"])
        print("| Job | No sensor, billions | inline | First run, which hashes the programs |")
        for name, costs in base.items():
            usual = statistics.median(costs)
            print(f"| {name} | {spread([cost / 1e9 for cost in costs], '.2f')} "
                  f"| {spread([cost / usual for cost in later[name]], '.3f')} "
                  f"| {first[name][0] / usual:.2f} |")


if __name__ == "__main__":
    main()
