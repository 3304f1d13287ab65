"""A fleet's policy, made up, and the time that it takes to compile."""

import json
import random
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

from rig import BUILD, RUNS, spread

PROFILES, PATHS, DESTINATIONS = 2000, 50_000, 100_000


class Maker:
    def __init__(self) -> None:
        self.random = random.Random(1)

    def word(self) -> str:
        letters = self.random.choices("abcdefghijklmnopqrstuvwxyz", k=self.random.randint(4, 10))
        return "".join(letters)

    def paths(self, count: int) -> list[str]:
        """One in ten has a wildcard."""
        return [f"/srv/{self.word()}/{'*' if n % 10 == 0 else self.word()}/{self.word()}"
                for n in range(count)]

    def names(self, count: int) -> list[str]:
        """One in four has a wildcard."""
        return [f"{'*' if n % 4 == 0 else self.word()}.{self.word()}.example:443"
                for n in range(count)]

    def addresses(self, count: int) -> list[str]:
        return ["10.{}.{}.{}".format(*self.random.randbytes(3)) + (":443" if n % 2 else "/32")
                for n in range(count)]

    def profile(self, number: int, paths: int, destinations: list[str]) -> dict[str, Any]:
        return {"name": f"job-{number}", "extends": "coding-agent",
                "match": {"cgroup": f"/jobs/{self.word()}-{number}/*"},
                "allow": {"write": self.paths(paths * 2 // 5), "exec": self.paths(paths // 5),
                          "read": self.paths(paths // 5), "connect": destinations},
                "deny": {"write": self.paths(paths // 5)}}


def policies() -> dict[str, list[dict[str, Any]]]:
    maker, each = Maker(), DESTINATIONS // PROFILES
    return {
        "2,000 profiles, with names": [
            maker.profile(n, PATHS // PROFILES, maker.names(each)) for n in range(PROFILES)],
        "2,000 profiles, with addresses": [
            maker.profile(n, PATHS // PROFILES, maker.addresses(each)) for n in range(PROFILES)],
        "one profile, with names": [maker.profile(0, PATHS, maker.names(DESTINATIONS))],
        "one profile, with addresses": [maker.profile(0, PATHS, maker.addresses(DESTINATIONS))],
    }


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "policy.yaml")
        for name, profiles in policies().items():
            path.write_text(json.dumps({"version": 1, "sandboxes": profiles}, indent=1))
            seconds = []
            for _ in range(RUNS):
                start = time.monotonic()
                said = subprocess.check_output([BUILD / "bulkhead", "rules", "check", path])
                seconds.append(time.monotonic() - start)
            print(f"{name}: {path.stat().st_size / 2**20:.1f} MiB compiled in "
                  f"{spread(seconds, '.1f')} s; {said.decode().strip()}", flush=True)


if __name__ == "__main__":
    main()
