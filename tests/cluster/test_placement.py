import pytest

from boxseek.cluster.placement import Resources, plan_for
from boxseek.common.errors import ServiceError
from boxseek.config.schema import ClusterSettings


@pytest.mark.parametrize("cpus", [2, 3, 4, 7, 8, 16, 96])
@pytest.mark.parametrize("gpus", [0, 1, 2, 8])
@pytest.mark.parametrize("nodes", [1, 3])
def test_the_defaults_fit_and_use_the_gpus(cpus, gpus, nodes):
    plan = plan_for([Resources(0), *[Resources(cpus, gpus)] * nodes], ClusterSettings())
    assert (plan.learner.gpus > 0) == (plan.worker.gpus > 0) == (gpus > 0)


@pytest.mark.parametrize(
    ("nodes", "settings", "message"),
    [
        ([Resources(8)], {"device": "cuda"}, "GPUs and the cluster has 0 free"),
        ([Resources(1)], {}, "2 CPUs and the cluster has 1 free, 1 too few"),
        ([Resources(8, 1)] * 4, {"learner_gpus": 2}, "more on one node"),
    ],
)
def test_a_shortfall_is_named(nodes, settings, message):
    with pytest.raises(ServiceError, match=message):
        plan_for(nodes, ClusterSettings(**settings))
