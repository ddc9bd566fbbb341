"""What a private Ray does to its caller, and what it hands to its own processes."""

import json
import subprocess
import sys

import pytest

from boxseek.cluster import launch
from boxseek.common.errors import ConfigError
from boxseek.config.presets import build_config

CALLER = """
import json, os, site
from boxseek.cluster.local.private_ray import private_ray

def look():
    return {"home": os.environ["HOME"], "packages": site.getuserbase()}

before, caller = dict(os.environ), look()
with private_ray(cpus=1, gpus=0, variables={}):
    assert dict(os.environ) == before
    import ray
    worker = ray.get(ray.remote(look).remote())
    print(json.dumps([caller, worker, os.stat(worker["home"]).st_mode & 0o777]))
assert not os.path.exists(worker["home"])
"""


def test_the_caller_keeps_its_environment_and_workers_its_packages():
    # In a process of its own, since Ray reads its token only once.
    done = subprocess.run([sys.executable, "-c", CALLER], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    caller, worker, mode = json.loads(done.stdout.splitlines()[-1])
    assert worker["home"] != caller["home"] and mode == 0o700
    assert worker["packages"] == caller["packages"]


@pytest.mark.parametrize(("visible", "cards"), [("", "0,2"), ("7,5,3", "7,3")])
def test_only_usable_gpus_are_declared(monkeypatch, visible, cards):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    monkeypatch.setattr(launch, "usable_gpus", lambda: [0, 2])
    assert launch._local_gpus("auto") == (2, {"CUDA_VISIBLE_DEVICES": cards})


def test_a_numbered_card_is_refused_on_a_users_cluster():
    config = build_config(overrides={"cluster.device": "cuda:1"})
    opening = launch.open_engine("ray", launch.Services(address="127.0.0.1:1"), config)
    with pytest.raises(ConfigError, match="Use --device cuda"), opening:
        pass
