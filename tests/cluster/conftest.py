import json
import os
import subprocess
from contextlib import closing, contextmanager, suppress

import psutil
import pytest

import boxseek
from boxseek.cluster.local.private_ray import loopback_settings, private_home
from boxseek.cluster.local.private_redis import free_port
from boxseek.cluster.local.watchdog import Watchdog
from boxseek.data.synthetic import write_shapes
from tests.support import BOXSEEK, logged, set_flags, wait_until


@pytest.fixture(scope="session")
def many_shapes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("many-shapes")
    write_shapes(folder, train=300, val=100, size=128, classes=2)
    return folder


@pytest.fixture(scope="session")
def learning_settings(tiny_settings):
    """Long enough to learn, and to be disturbed on the way."""
    return tiny_settings | {
        "neck.updates": 400,
        "learner.updates": 1200,
        "cluster.checkpoint_seconds": 1,
        "cluster.evaluation_seconds": 1,
        "cluster.evaluation_images": 20,
    }


@pytest.fixture(scope="session")
def good_enough(tmp_path_factory, many_shapes, learning_settings):
    """The mAP of an undisturbed run, less what two undisturbed runs on Ray may differ by."""
    out = tmp_path_factory.mktemp("undisturbed") / "run"
    result = boxseek.train(
        many_shapes, out, settings=learning_settings, engine="inline", quiet=True
    )
    assert result.map > 0.3, "the comparison means nothing unless the undisturbed run learns"
    return result.map - 0.06


class Run:
    """`boxseek train` in a process of its own."""

    def __init__(self, data, out, settings, *flags, **options):
        self.out, self._log = out, out.with_suffix(".log")
        command = [*BOXSEEK, "train", data, "--out", out, *set_flags(settings), *flags]
        with self._log.open("w") as log:
            self.process = psutil.Popen(command, stdout=log, stderr=subprocess.STDOUT, **options)

    @property
    def output(self):
        return self._log.read_text()

    def wait_for(self, condition):
        def met():
            assert self.process.poll() is None, self.output
            return condition()

        return wait_until(met, 180)

    def wait_for_updates(self, stage, updates):
        self.wait_for(lambda: any(row["updates"] >= updates for row in logged(self.out, stage)))

    def finish(self):
        """Returns the mAP."""
        assert self.process.wait(420) == 0, self.output
        return json.loads((self.out / "eval" / "scores.json").read_text())["map"]


@pytest.fixture
def start_run(tmp_path, many_shapes, learning_settings):
    runs = []

    def start(*flags, name="run", settings=None, **options):
        merged = learning_settings | (settings or {})
        runs.append(Run(many_shapes, tmp_path / name, merged, *flags, **options))
        return runs[-1]

    yield start
    for run in runs:
        if run.process.poll() is None:
            run.process.kill()
            run.process.wait()


class LoopbackCluster:
    """A head with no CPUs, and worker nodes that each have a feature cache of their own."""

    def __init__(self, folder):
        from ray.cluster_utils import Cluster

        self._folder, self._cluster, self.nodes = folder, Cluster(), []
        self.dashboard = f"http://127.0.0.1:{(port := free_port())}"
        self._add(num_cpus=0, include_dashboard=True, dashboard_port=port)
        self.address = self._cluster.address

    def add_node(self, cpus=2, gpus=0):
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("BOXSEEK_CACHE", str(self._folder / f"cache-{os.urandom(4).hex()}"))
            self.nodes.append(self._add(num_cpus=cpus, num_gpus=gpus))

    def remove_node(self, node):
        self.nodes.remove(node)
        self._cluster.remove_node(node, allow_graceful=False)

    def _add(self, **options):
        options |= {"object_store_memory": 200 * 2**20, "dashboard_agent_listen_port": free_port()}
        return self._cluster.add_node(**options)

    def processes(self, role):
        """The (node, process) pairs that hold a role, among this cluster's own processes."""
        found = []
        for node in self.nodes:
            raylet = psutil.Process(node.all_processes["raylet"][0].process.pid)
            found += [(node, process) for process in holding(role, raylet)]
        return found

    def shutdown(self):
        self._cluster.shutdown()


def holding(role, ancestor):
    found = []
    for process in ancestor.children(recursive=True):
        with suppress(psutil.Error):
            if " ".join(process.cmdline()).startswith(f"ray::{role}"):
                found.append(process)
    return found


@contextmanager
def loopback_cluster(**each_node):
    with closing(Watchdog()) as watchdog, loopback_settings(watchdog) as folder:
        os.environ.update(private_home(folder))  # for `ray job submit`
        cluster = LoopbackCluster(folder)
        try:
            cluster.add_node(**each_node)
            cluster.add_node(**each_node)
            yield cluster
        finally:
            cluster.shutdown()


@pytest.fixture(scope="module")
def cluster():
    with loopback_cluster() as started:
        yield started
