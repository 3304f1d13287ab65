"""Scratch cgroups, which the test process itself never enters."""

import contextlib
import ctypes
import errno
import itertools
import os
import signal
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from . import wait_until

_serial = itertools.count(1)


def unique(stem: str) -> str:
    return f"{stem}{next(_serial)}"


def mount_points(filesystem: str | None = None) -> list[Path]:
    lines = [line.split() for line in Path("/proc/self/mountinfo").read_bytes().splitlines()]
    return [Path(os.fsdecode(line[4])) for line in lines
            if filesystem in (None, line[line.index(b"-") + 1].decode())]


@cache
def v2_root() -> Path:
    found = mount_points("cgroup2")
    assert found, "the live tests need a cgroup v2 mount"
    return found[0]


def remove_tree(folder: Path) -> bool:
    """False while the kernel still holds on to part of it."""
    for path, _, _ in os.walk(folder, topdown=False):
        try:
            os.rmdir(path)
        except OSError as error:
            if error.errno == errno.EBUSY:
                return False
            if error.errno != errno.ENOENT:
                raise
    return True


@dataclass(frozen=True)
class Cgroup:
    name: str  # from the v2 root, as policies and records give it

    @property
    def folder(self) -> Path:
        return v2_root() / self.name.lstrip("/")

    @staticmethod
    def of(pid: int) -> "Cgroup":
        return Cgroup(Path(f"/proc/{pid}/cgroup").read_text().rpartition("0::")[2].strip())

    @staticmethod
    def scratch() -> "Cgroup":
        return Cgroup("").child(unique(f"bulkhead-test-{os.getpid()}-"))

    def child(self, name: str) -> "Cgroup":
        made = Cgroup(f"{self.name}/{name}")
        made.folder.mkdir(parents=True, exist_ok=True)
        return made

    def enable_controllers(self) -> None:
        """Gives the children of this cgroup every controller that the v2 hierarchy has."""
        chain = [self.folder, *self.folder.parents]
        for folder in reversed(chain[:chain.index(v2_root()) + 1]):
            names = (folder / "cgroup.controllers").read_text().split()
            if wanted := [f"+{name}" for name in names if name in ("cpu", "io", "memory", "pids")]:
                (folder / "cgroup.subtree_control").write_text(" ".join(wanted))

    def enter(self, command: list[str]) -> list[str]:
        """A command line that moves itself here, then becomes `command`."""
        return ["/bin/sh", "-c", 'echo $$ >"$0" && exec "$@"', str(self.folder / "cgroup.procs"),
                *command]

    def pids(self) -> list[int]:
        found: list[int] = []
        for path, _, _ in os.walk(self.folder):
            with contextlib.suppress(OSError):
                found += map(int, Path(path, "cgroup.procs").read_text().split())
        return found

    def has(self, state: str) -> bool:
        """Whether it is "populated" or "frozen"."""
        try:
            return f"{state} 1" in (self.folder / "cgroup.events").read_text()
        except OSError:
            return False

    def kill(self) -> None:
        assert self.name.strip("/") and os.getpid() not in self.pids()
        with contextlib.suppress(OSError):
            (self.folder / "cgroup.kill").write_text("1")
        wait_until(lambda: not self.has("populated"), f"{self.name} to empty")

    def destroy(self) -> None:
        self.kill()
        # On a hybrid host, runc makes the same path in every v1 hierarchy.
        for root in [v2_root(), *mount_points("cgroup")]:
            wait_until(lambda: remove_tree(root / self.name.lstrip("/")), f"{self.name} to go")


@contextlib.contextmanager
def occupied(cgroups: Iterable[Cgroup]) -> Iterator[None]:
    """Keeps an idle process in each. They share this one's memory, so thousands take little."""
    libc = ctypes.CDLL(None, use_errno=True)
    shares_memory_and_files, stack_bytes = 0x700, 1024
    stacks = {}
    try:
        for cgroup in cgroups:
            stack = ctypes.create_string_buffer(stack_bytes)
            pid = libc.clone(libc.pause, ctypes.byref(stack, stack_bytes),
                             shares_memory_and_files | signal.SIGCHLD, None)
            assert pid > 0, os.strerror(ctypes.get_errno())
            stacks[pid] = stack
            (cgroup.folder / "cgroup.procs").write_text(str(pid))
        yield
    finally:
        for pid in stacks:
            os.kill(pid, signal.SIGKILL)
        for pid in stacks:
            os.waitpid(pid, 0)
