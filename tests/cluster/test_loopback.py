"""A whole run on the ray engine, in a network of its own, with every socket call traced."""

import ipaddress
import os
import re
import shutil
import subprocess

import pytest

from boxseek.config.schema import BackboneSettings
from boxseek.vision.backbones.weights import read_checkpoint
from tests.support import BOXSEEK, set_flags


def can_trace():
    if not all(shutil.which(tool) for tool in ("unshare", "ip", "strace", "redis-server")):
        return False
    return subprocess.run(["unshare", "-rn", "true"], capture_output=True).returncode == 0


pytestmark = pytest.mark.skipif(
    not can_trace(), reason="needs strace, Redis and network namespaces"
)


def test_nothing_connects_or_listens_past_loopback(tmp_path, shapes, tiny_settings):
    """With the real backbone, so that the encoders and the report trace and run OpenVINO graphs."""
    read_checkpoint(name := BackboneSettings().name)  # downloaded while there is a network
    settings = tiny_settings | {"backbone.name": name, "backbone.size": 56, "neck.updates": 5}
    trace = tmp_path / "trace"
    alone = ["unshare", "-rn", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
    traced = [
        "strace",
        "-f",
        "--seccomp-bpf",
        "-qq",
        "-e",
        "trace=connect,bind,listen",
        "-o",
        trace,
    ]
    train = [*BOXSEEK, "train", shapes, "--out", tmp_path / "run", "--engine", "ray"]
    scratch = tmp_path / ("too-long-for-a-socket-" * 5)
    scratch.mkdir()
    command, variables = [*alone, *traced, *train, *set_flags(settings)], {"TMPDIR": scratch}
    done = subprocess.run(command, capture_output=True, env=os.environ | variables)
    assert done.returncode == 0, done.stderr.decode()
    assert list(scratch.glob("boxseek-*")) == []

    connected, bound, listening = set(), {}, set()
    for line in trace.read_text().splitlines():
        call = re.match(r"(\d+) +(connect|bind|listen)\((\d+)", line)
        host = re.search(r'(?:inet_addr\(|AF_INET6, )"([^"]+)"', line)
        if call and call[2] == "connect" and host:
            connected.add(host[1])
        elif call and call[2] == "bind":
            bound[call[1], call[3]] = host and host[1]
        elif call and call[2] == "listen" and bound.get((call[1], call[3])):
            listening.add(bound[call[1], call[3]])
    assert connected and listening
    assert [host for host in connected | listening if not is_loopback(host)] == []


def is_loopback(host):
    address = ipaddress.ip_address(host)
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback
