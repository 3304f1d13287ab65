"""Runs in a guest whose nanoseconds count instructions: the cost of each operation, side by side.

The guest has one CPU, so a daemon's work is part of each figure.
"""

import contextlib
import ctypes
import itertools
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from jobs import SOURCE
from rig import BUILD, Rig, bpftool, machine_busy_ns, print_table, scratch_rig

AUDITED = "setns,ptrace,mount,connect,execve,process_vm_readv,process_vm_writev,init_module"


def compile_once(rig: Rig) -> float:
    for n in range(4):
        (rig.work / f"unit{n}.c").write_text(SOURCE)
    start_ns = time.monotonic_ns()
    subprocess.run(rig.inside("box-0-a", "make", "-sB", "-C", rig.work, "CFLAGS=-O2",
                              *(f"unit{n}.o" for n in range(4))), check=True)
    return time.monotonic_ns() - start_ns


def measure(rig: Rig, quick: bool) -> dict[str, dict[str, float]]:
    rig.time_operations(1)  # fills the page cache, and the daemon hashes each program once
    if not quick:
        compile_once(rig)
    os.sync()
    time.sleep(30)  # lets other work finish; the guest skips idle time
    # Longer than the daemon's tick, so that the work which waits for one is included.
    costs = rig.time_operations(1000)
    if quick:
        return {"In a sandbox": costs}
    return {"In a sandbox": {**costs, "compile": compile_once(rig)},
            "In a sandbox under seccomp": rig.time_operations(30, seccomp=True),
            "A host process": rig.time_operations(30, sandboxed=False)}


@contextlib.contextmanager
def auditd(rig: Rig) -> Iterator[None]:
    subprocess.run(["systemctl", "start", "auditd"], check=True)
    for rule in (["-D"], ["-a", "always,exit", "-F", "arch=b64", "-S", AUDITED],
                 *(["-w", path, "-p", "wa"] for path in ("/etc", "/usr", str(rig.decoy.parent)))):
        subprocess.run(["auditctl", *rule], check=True, stdout=subprocess.DEVNULL)
    yield
    rig.touch_decoy()
    time.sleep(2)
    if not any(str(rig.decoy).encode() in log.read_bytes()
               for log in Path("/var/log/audit").iterdir()):
        raise RuntimeError("auditd did not log the write to the decoy")


def scale(rig: Rig) -> None:
    for hooks in ("inline", "tracepoint"):
        with rig.sensor(hooks, rig.policy()):
            alone, = measure(rig, True).values()
        with rig.sensor(hooks, rig.policy(200, 500)) as sensor, rig.crowd(1000, 200):
            crowded, = measure(rig, True).values()
            sensor.show_memory(f"{hooks} with 1,000 sandboxes")
        print_table(f"{hooks}: instructions with one sandbox, then the ratio", alone,
                    {"1,000 sandboxes, 200 profiles, 500 rules": crowded}, "One sandbox")


def network(rig: Rig) -> None:
    def measure_tcp() -> dict[str, float]:
        os.sync()
        time.sleep(30)
        return {f"{name}, {place}": cost for place in ("sandbox", "host") for name, cost in
                rig.time_operations(300, sandboxed=place == "sandbox",
                                    names=["tcp_bulk", "tcp_small", "tcp_connect"]).items()}

    policy = rig.policy()
    policy["sandboxes"][0]["allow"]["connect"] = ["loopback", "mirror.example:443"]
    policy["sandboxes"][0]["respond"]["purpose"] = "block"
    base, figures = measure_tcp(), {}
    for hooks in ("inline", "tracepoint"):
        with rig.sensor(hooks, policy):
            figures[hooks] = measure_tcp()
    print_table("TCP under a profile with names: instructions, then ratios", base, figures)


@contextlib.contextmanager
def bare_hooks(*names: str) -> Iterator[None]:
    libbpf = ctypes.CDLL("libbpf.so.1")

    def handle(function: str, *arguments: object) -> ctypes.c_void_p:
        getattr(libbpf, function).restype = ctypes.c_void_p
        made = ctypes.c_void_p(getattr(libbpf, function)(*arguments))
        assert made, f"{function} failed"
        return made

    bare = handle("bpf_object__open", bytes(BUILD / "floor.bpf.o"))
    assert libbpf.bpf_object__load(bare) == 0
    links = [handle("bpf_program__attach",
                    handle("bpf_object__find_program_by_name", bare, name.encode()))
             for name in names]
    yield
    for link in links:
        libbpf.bpf_link__destroy(link)


def floor(rig: Rig) -> None:
    def measure_few() -> dict[str, float]:
        time.sleep(30)
        filtered = rig.time_operations(30, seccomp=True, names=["getppid", "read"])
        return {**rig.time_operations(30, names=["getppid", "open_read"]),
                **{f"{name} under seccomp": cost for name, cost in filtered.items()}}

    base, figures = measure_few(), {}
    for names in (["open_gate"], ["open_gate", "open_result"], ["seccomp_entry"],
                  ["seccomp_result"], ["call_exit"]):
        with bare_hooks(*names):
            figures[" and ".join(names)] = measure_few()
    print_table("Programs that do nothing: instructions, then ratios", base, figures)


def start(rig: Rig) -> None:
    for hooks, action in itertools.product(("inline", "tracepoint"), ("alert", "kill")):
        policy = rig.policy()
        policy["sandboxes"][0]["respond"]["escape"] = action
        time.sleep(30)
        others, before_ns = len(bpftool("prog")), machine_busy_ns()
        with rig.sensor(hooks, policy) as sensor:
            whole_ns, own_ns = machine_busy_ns() - before_ns, sensor.cpu_ns()
            print(f"{hooks}, escape: {action}: starting took {own_ns / 1e9:.1f} billion "
                  f"instructions, and the machine {whole_ns / 1e9:.1f}; "
                  f"{len(bpftool('prog')) - others} programs", flush=True)


def main() -> None:
    quick = "--quick" in sys.argv
    with scratch_rig() as rig:
        for part in (scale, network, floor, start):
            if f"--{part.__name__}" in sys.argv:
                return part(rig)
        base = measure(rig, quick)
        figures = {}
        for hooks in ("inline", "tracepoint"):
            with rig.sensor(hooks, rig.policy()) as sensor:
                figures[hooks] = measure(rig, quick)
                sensor.show_memory(hooks)
        if not quick:
            with auditd(rig):  # last, because tasks keep their audit context
                figures["auditd"] = measure(rig, quick)
        for place, costs in base.items():
            print_table(f"{place}: instructions, then ratios", costs,
                        {name: measured[place] for name, measured in figures.items()})


if __name__ == "__main__":
    main()
