"""The Debian package under systemd, and the sensor in a container."""

import json
import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from harness import BULKHEAD, REPOSITORY, wait_until
from harness.engines import IMAGE
from harness.sensor import START_TIMEOUT_S, bulkhead, parse_records
from harness.service import LOG, POLICY, sh, tracing_programs
from siem.receivers import records_in

pytestmark = pytest.mark.guest

# The two long tests are shared out between the guests, which run side by side.
ON_STOCK_KERNEL = os.uname().release.startswith("6.1.")


def kill_policy(host):
    return json.dumps({"version": 1, "lists": {"protected_paths": [str(host.area("protected"))]},
                       "sandboxes": [{"name": "boxes", "match": {"runtime": "docker"},
                                      "respond": {"escape": "kill"}}]})


def offend(docker, decoy):
    """A container that tries to change the decoy, and would then live on."""
    return docker("run", "--detach", "--network=none", f"--volume={decoy.parent}:/mnt", IMAGE,
                  "sh", "-c", f"echo changed > /mnt/{decoy.name}; sleep 600")


def assert_stopped_and_reported(docker, container, decoy, records):
    assert docker("wait", container) == "137"
    assert decoy.read_text() == "original"
    alert, = wait_until(lambda: [record for record in records() if record.is_alert("escape")
                                 and record.get("container.id") == container], "the alert")
    assert (alert["rule.id"], alert["bulkhead.host_path"]) == ("escape.host_write", str(decoy))
    assert alert["container.image.name"] == IMAGE
    wait_until(lambda: any(record.get("bulkhead.response.alert_id") == alert["event.id"]
                           and record["bulkhead.response.action"] == "kill"
                           and record["bulkhead.response.result"] == "done"
                           for record in records()), "the response")
    return alert


@pytest.mark.every_kernel
@pytest.mark.skipif(not ON_STOCK_KERNEL, reason="runs in the 6.1 guest")
def test_the_package_from_install_to_purge(host, decoys, docker, cleanup):
    packages = list((REPOSITORY / "build").glob("bulkhead_*.deb"))
    assert packages, "run ./dev package first"
    before = tracing_programs()
    cleanup.callback(subprocess.run, "dpkg -s bulkhead && dpkg --purge bulkhead", shell=True,
                     capture_output=True)
    sh(f"dpkg --install {packages[0]} && systemctl is-active bulkhead && "
       "systemctl is-enabled bulkhead")
    started = wait_until(lambda: records_in(LOG), "the first record")[0]
    assert started["bulkhead.hooks"] == "inline"
    assert "not covered" not in sh("journalctl -u bulkhead -o cat -p info _TRANSPORT=stdout")

    cleanup.callback(POLICY.unlink)
    POLICY.write_text(kill_policy(host))
    sh("systemctl reload bulkhead")
    first = tracing_programs() - before
    POLICY.write_text("version: 1\nsandboxs: []\n")
    sh("! systemctl reload bulkhead && systemctl is-active bulkhead")
    POLICY.write_text(kill_policy(host))

    sh("logrotate --force /etc/logrotate.d/bulkhead")
    decoy = decoys.file("protected")
    alert = assert_stopped_and_reported(docker, offend(docker, decoy), decoy,
                                        lambda: records_in(LOG))
    assert alert in parse_records(sh("journalctl -a -o cat BULKHEAD_KIND=alert").encode())
    assert sh("systemctl show -P WatchdogTimestampMonotonic bulkhead") != "0"

    sh(f"dpkg --install {packages[0]} && systemctl is-active bulkhead")
    wait_until(lambda: not first & tracing_programs(), "the old version's programs to go")
    assert len(tracing_programs() - before) == len(first)

    os.kill(int(sh("systemctl show -P MainPID bulkhead")), signal.SIGKILL)
    sh("systemctl stop bulkhead")
    assert tracing_programs() - before, "enforcement did not outlive the process"
    sh("dpkg --purge bulkhead")
    wait_until(lambda: not tracing_programs() - before, "every program to go")
    assert not [path for path in (LOG.parent, Path("/var/lib/bulkhead"),
                                  *Path("/sys/fs/bpf").glob("bulkhead*")) if path.exists()]


MAKEFILE = """\
all:
\tmkdir -p out && date >$$(mktemp) && echo built >out/tool
install: all
\tmkdir -p ~/.local/share/tool && cp out/tool ~/.local/share/tool
"""


@pytest.mark.every_kernel
@pytest.mark.skipif(not ON_STOCK_KERNEL, reason="runs in the 6.1 guest")
def test_the_rollout_as_written(cleanup):
    (package,) = (REPOSITORY / "build").glob("bulkhead_*.deb")
    cleanup.callback(sh, "dpkg --purge bulkhead; rm -rf /etc/bulkhead /etc/sudoers.d/ann")
    sh(f"dpkg --install {package} && useradd --create-home ann && "
       "echo 'ann ALL=(ALL) NOPASSWD: ALL' >/etc/sudoers.d/ann")

    def as_ann(script):
        return subprocess.run(["runuser", "-u", "ann", "--", "bash", "-ec", f"cd ~/app; {script}"],
                              text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)

    sh("runuser -u ann -- mkdir /home/ann/app")
    Path("/home/ann/app/Makefile").write_text(MAKEFILE)
    shown = []
    for step in re.findall(r"(?s)```sh\n(.*?)```", (REPOSITORY / "docs/rollout.md").read_text()):
        result = as_ann(step)
        assert result.returncode == 0, f"{step}\n{result.stdout}"
        shown.append(result.stdout)
    assert "Would have refused" in shown[2] and "allow.write ~/.local/share/tool" in shown[3]
    assert "efused" not in shown[4]
    stray = as_ann("bulkhead exec --profile build -- touch ~/stray")
    assert "not listed in allow.write" in stray.stdout and not Path("/home/ann/stray").exists()
    assert as_ann("ls /var/lib/bulkhead || cat /var/lib/bulkhead/control.lock").returncode != 0


def test_the_docs_justify_every_exposure_of_the_unit():
    report = json.loads(subprocess.run(
        ["systemd-analyze", "security", "--offline=true", "--json=short",
         REPOSITORY / "packaging/bulkhead.service"], stdout=subprocess.PIPE).stdout)
    page = (REPOSITORY / "docs/deployment.md").read_text()
    exposed = [re.findall(r"@?\w[\w-]+", item["name"]) for item in report if item["exposure"]]
    assert exposed
    assert [words for words in exposed if not all(word in page for word in words)] == []


@pytest.mark.every_kernel
@pytest.mark.skipif(ON_STOCK_KERNEL, reason="runs in the 6.12 guest")
def test_a_sensor_in_a_container_restarts_and_catches_another(host, decoys, docker, cleanup):
    tree = host.private_folder("sensor-image")
    for library in re.findall(r"(/\S+) \(0x", sh(f"ldd {BULKHEAD}")):
        (tree / library[1:]).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(library, tree / library[1:])
    shutil.copy(BULKHEAD, tree / "bulkhead")
    (tree / "policy.yaml").write_text(kill_policy(host))
    sh(f"tar -C {tree} -c . | docker import - bulkhead")
    # The flags are the documented ones, and the arguments the Dockerfile's.
    flags = re.findall(r"(?s)docker run (--.*?) bulkhead\n",
                       (REPOSITORY / "docs/deployment.md").read_text())[0].replace("\\", "").split()
    dockerfile = (REPOSITORY / "packaging/container/Dockerfile").read_text()
    cleanup.callback(bulkhead, "release")

    def start():
        sensor = docker("run", *flags, "--network=none", "bulkhead", "/bulkhead",
                        *json.loads(dockerfile.partition("\nCMD ")[2]), "--rules", "/policy.yaml",
                        "--persist")
        cleanup.callback(docker, "stop", f"--time={START_TIMEOUT_S}", sensor)
        wait_until(lambda: "sensor.started" in docker("logs", sensor) or
                   docker("inspect", "-f", "{{.State.Running}}", sensor) != "true",
                   "the sensor to start", START_TIMEOUT_S)
        assert "sensor.started" in docker("logs", sensor), "the sensor ended"
        return sensor

    # The hooks that the first leaves behind kill any other container for loading BPF.
    docker("kill", start())
    sensor = start()

    def records():
        return parse_records(docker("logs", sensor).encode())

    decoy = decoys.file("protected")
    assert_stopped_and_reported(docker, offend(docker, decoy), decoy, records)
    assert not [record for record in records()
                if sensor in record.get("bulkhead.sandbox.cgroup", "")]
