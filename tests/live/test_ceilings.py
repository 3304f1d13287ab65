"""Policies and hosts that outgrow what the sensor started with."""

import errno
import json
import os
import re
import signal
import socket

import pytest

from harness import IN_GUEST, scaled
from harness import operations as op
from harness.calls import call
from harness.cgroups import occupied
from harness.sensor import START_TIMEOUT_S, bulkhead, parse_records, rule_ids


def fleet(count, folder):
    return [{"name": f"job-{job}", "respond": {"escape": "kill", "purpose": "kill"},
             "allow": {"write": [folder / f"{job}/{n}" for n in range(25)],
                       "connect": [f"host{n}.job{job}.example:443" for n in range(50)]}}
            for job in range(count)]


@pytest.mark.once
def test_a_fleets_policy_comes_and_goes_under_a_running_sandbox(new_sensor, decoys):
    folder, count = decoys.folder("plain"), scaled(2000, 300)
    last = count - 1
    trace = decoys.path("work")
    sensor, launch = new_sensor(arguments=["--record", trace])
    small = sensor.start().profiles
    early = launch.cgroup("alert")
    sensor.profiles = small + fleet(count, folder)
    sensor.reload()
    for job in (0, last):
        (folder / str(job)).mkdir()
    box = launch.cgroup(f"job-{last}")
    box.must(op.write(folder / f"{last}/24"))
    assert box.do(op.write(folder / "0/24")).died
    alert = box.wait_for_alert("escape.host_write")
    assert alert["bulkhead.sandbox.profile"] == f"job-{last}"

    sensor.profiles = small
    sensor.reload()
    early.must(op.write(decoys.file("denied")))
    early.only_alert("escape.host_write")
    assert sensor.stop() == 0
    for path, wanted in ((trace, 2), (alert["bulkhead.incident_trace"], 1)):
        replay = bulkhead("replay", path)
        assert replay.returncode == 0, replay.stderr
        alerts = [record for record in parse_records(replay.stdout)
                  if record.is_alert() and record["bulkhead.sandbox.profile"] != "sentinel"]
        assert rule_ids(alerts) == [alert["rule.id"]] * wanted


@pytest.mark.once
def test_the_last_of_thousands_of_sandboxes_is_watched_like_the_first(new_sensor, decoys, cleanup):
    """`./dev bench ceiling` has as many as there can be."""
    count = int(os.environ.get("BULKHEAD_SANDBOXES", 2100 if IN_GUEST else 5000))
    # A restart announces them all at once.
    sensor, launch = new_sensor(arguments=["--persist"], config={"delivery": {"queue": "128MiB"}})
    # The crowd never executes anything.
    sensor.profiles.append({"name": "crowd", "respond": {"notice.slow_setup": "ignore"}})
    sensor.start().sync()
    first = launch.cgroup("kill")
    crowd = count - 3  # with the sentinel and the last

    def paced():
        for number in range(crowd):
            yield sensor.scope.child(f"crowd/{number // 256}-{number}")
            if number % 256 == 255:
                sensor.sync()

    cleanup.enter_context(occupied(paced()))
    last = launch.cgroup("kill")
    sensor.stop(signal.SIGKILL)
    assert last.do(op.write(decoys.file("protected"))).died
    sensor.start()
    assert last.wait_for_alert("escape.host_write", START_TIMEOUT_S)["bulkhead.action"] == "kill"
    assert first.do(op.write(decoys.file("protected"))).died
    assert first.wait_for_response("kill")["bulkhead.response.result"] == "done"
    assert rule_ids(sensor.alerts()) == ["escape.host_write"] * 2
    assert len(json.loads(sensor.command("sandboxes", "--json").stdout)) == count - 2
    assert sensor.stop() == 0
    assert [record["message"] for record in sensor.records
            if record["event.action"] == "sensor.loss"
            and not re.search("did not stop cleanly|hook runs", record["message"])] == []


@pytest.mark.inline
def test_a_reload_that_first_blocks_brings_its_hooks(new_sensor, decoys):
    sensor, launch = new_sensor(arguments=["--persist"])
    enforcing = sensor.profiles
    sensor.profiles = [{**profile, "respond": {"escape": "alert"}} for profile in enforcing]
    sensor.start()
    box, outsider = launch.cgroup("block"), decoys.process()
    acts = {"escape.host_write": call("chmod", decoys.file("protected"), 0o600),
            "escape.signal": call("kill", outsider.pid, signal.SIGWINCH),
            "escape.control_socket": op.connect(decoys.control_socket().address),
            "escape.mount": op.mount_tmpfs(decoys.mount_point())}
    for act in acts.values():
        box.must(act)
    assert rule_ids(box.alerts()) == list(acts)

    sensor.profiles = enforcing
    sensor.reload()
    assert [box.do(act).error for act in acts.values()] == [errno.EPERM] * len(acts)

    acts["behaviour.raw_socket"] = call("socket", socket.AF_PACKET, socket.SOCK_RAW, 0)
    box.must(acts["behaviour.raw_socket"])
    sensor.profiles = [{**profile, "respond": {"escape": "block", "behaviour": "block"}}
                       if profile["name"] == "block" else profile for profile in enforcing]
    sensor.reload()
    sensor.stop(signal.SIGKILL)
    assert [box.do(act).error for act in acts.values()] == [errno.EPERM] * len(acts)
