"""The placement group, on two nodes that each pretend to have a GPU."""

from contextlib import closing

import pytest

from boxseek.cluster.engine import ProcessLost
from boxseek.common.errors import ServiceError
from boxseek.config.schema import ClusterSettings
from boxseek.replay.transport import MemoryTransport
from tests.cluster.conftest import loopback_cluster
from tests.support import wait_until


@pytest.fixture(scope="module")
def gpu_cluster():
    with loopback_cluster(cpus=4, gpus=1) as cluster:
        from boxseek.cluster.ray_engine import joined_cluster

        with joined_cluster(cluster.address):
            yield cluster


@pytest.fixture
def engine(gpu_cluster):
    import ray

    from boxseek.cluster.ray_engine import RayEngine

    with closing(RayEngine(MemoryTransport())) as engine:
        yield engine
    wait_until(lambda: ray.available_resources().get("CPU") == 4 * len(gpu_cluster.nodes))


def node_of(process):
    import ray

    return process.call(lambda _: ray.get_runtime_context().get_node_id()).result(120)


def test_workers_that_start_first_leave_the_learner_its_gpu(engine):
    plan = engine.reserve(ClusterSettings(device="cuda", evaluators=2))
    workers = [engine.start(dict, (), plan.worker) for _ in range(plan.evaluators)]
    [workers_node] = set(map(node_of, workers))
    assert node_of(engine.start(dict, (), plan.learner)) != workers_node


def test_a_worker_too_many_takes_the_place_that_the_learner_left(engine):
    plan = engine.reserve(ClusterSettings(device="cuda", encoders=1, actors=1, evaluators=1))
    engine.start(dict, (), plan.learner).stop()
    workers = [engine.start(dict, (), plan.worker) for _ in range(plan.workers + 1)]
    assert len(set(map(node_of, workers))) == 2


def test_auto_counts_only_gpus_that_torch_can_run_on(engine):
    from boxseek.compute.devices import usable_gpus

    plan = engine.reserve(ClusterSettings())
    assert bool(plan.learner.gpus) == bool(plan.worker.gpus) == bool(usable_gpus())


def test_roles_keep_off_a_node_whose_gpu_is_unusable(gpu_cluster, engine, monkeypatch):
    old, new = (node.node_id for node in gpu_cluster.nodes)
    monkeypatch.setattr("boxseek.cluster.ray_engine._nodes_with_unusable_gpus", lambda *_: [old])
    plan = engine.reserve(ClusterSettings())
    roles = [engine.start(dict, (), needs) for needs in (plan.learner, plan.worker)]
    assert set(map(node_of, roles)) == {new}


def test_shares_that_add_up_but_fit_no_node_are_refused(engine, monkeypatch):
    monkeypatch.setattr("boxseek.cluster.ray_engine.PLACING_SECONDS", 1)
    shares = {"learner_gpus": 0.6, "worker_gpus": 0.6}
    with pytest.raises(ServiceError, match="more on one node than any node has free"):
        engine.reserve(ClusterSettings(device="cuda", encoders=1, actors=1, **shares))


@pytest.mark.long
def test_a_lost_learner_moves_to_a_node_too_small_for_the_whole_group(gpu_cluster, engine):
    plan = engine.reserve(ClusterSettings(device="cpu"))
    assert sum(bundle.cpus for bundle in plan.bundles) > 4
    lost = node_of(learner := engine.start(dict, (), plan.learner))
    gpu_cluster.remove_node(next(node for node in gpu_cluster.nodes if node.node_id == lost))

    def learner_has_moved():
        nonlocal learner
        try:
            return node_of(learner) != lost  # the old process answers for a moment more
        except ProcessLost:
            learner.stop()
            learner = engine.start(dict, (), plan.learner)

    wait_until(learner_has_moved)
    assert node_of(engine.start(dict, (), plan.worker)) == node_of(learner)
