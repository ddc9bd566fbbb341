"""How many of each role a run gets, and whether the cluster has room for them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from boxseek.common.errors import ServiceError
from boxseek.config.schema import ClusterSettings

WORKER_CPUS = 0.5  # encoders run while the learner waits, and actors mostly wait for the learner


@dataclass(frozen=True)
class Resources:
    """What one role reserves. Fractions share a core or a GPU."""

    cpus: float
    gpus: float = 0
    threads: int = 1

    def covers(self, needs: "Resources") -> bool:
        return self.cpus >= needs.cpus and self.gpus >= needs.gpus


@dataclass(frozen=True)
class Plan:
    """The encoders work beside the learner first. Actors and evaluators then take their places."""

    encoders: int
    actors: int
    evaluators: int
    worker: Resources
    learner: Resources
    lone_learner: Resources  # while nothing else works, it takes more threads

    @property
    def workers(self) -> int:
        """The most workers that may be alive at once, beside one learner."""
        return max(self.encoders, self.actors + self.evaluators)

    @property
    def bundles(self) -> list[Resources]:
        """What the run reserves: the learner's place, then each worker's."""
        return [self.learner, *[self.worker] * self.workers]

    @property
    def crop_actor(self) -> Resources:
        """Actors that run a CNN keep the learner waiting, so they share out its threads."""
        return replace(self.worker, threads=max(1, self.lone_learner.threads // self.actors))

    def __str__(self) -> str:
        return f"{self.encoders} encoding, {self.actors} acting, {self.evaluators} evaluating"


def plan_for(nodes: Sequence[Resources], settings: ClusterSettings) -> Plan:
    """Size the run to what is free on `nodes`. With no nodes, it is the inline engine's plan."""
    if not nodes:
        return Plan(1, 1, 1, *[Resources(cpus=0)] * 3)
    cpus = int(sum(node.cpus for node in nodes))
    gpus = 0 if settings.device == "cpu" else sum(node.gpus for node in nodes)
    on_gpus = gpus > 0 or settings.device.startswith("cuda")
    widest = int(max((node.cpus for node in nodes if node.gpus or not on_gpus), default=1))
    learner_cpus = 1 if on_gpus else _between(1, widest // 2, 8)

    encoders = settings.encoders or _between(1, min(cpus, int(4 * gpus)) if on_gpus else cpus, 16)
    actors = settings.actors or _between(1, min(cpus // 4, int(gpus) if on_gpus else cpus), 8)
    evaluators = settings.evaluators or _between(1, 1 if on_gpus else cpus // 8, 4)
    workers = max(encoders, actors + evaluators)

    learner_gpus = settings.learner_gpus or (0 if not on_gpus else 1 if gpus > 1 else 0.5)
    worker_gpus = settings.worker_gpus or _gpu_share(gpus - learner_gpus, workers) * on_gpus
    lone_threads = _between(1, widest, 2 * learner_cpus)
    plan = Plan(
        encoders,
        actors,
        evaluators,
        Resources(WORKER_CPUS, worker_gpus),
        Resources(learner_cpus, learner_gpus, threads=learner_cpus),
        Resources(learner_cpus, learner_gpus, threads=lone_threads),
    )
    if _missing(plan, nodes) or not any(node.covers(plan.learner) for node in nodes):
        raise shortfall(plan, nodes)
    return plan


def _between(least: int, value: int, most: int) -> int:
    return max(least, min(value, most))


def _gpu_share(spare: float, workers: int) -> float:
    """The largest of 1, 1/2, 1/4... that fits, since a fraction can't straddle two GPUs."""
    share = 1.0
    while share * workers > spare and share > 1 / 64:
        share /= 2
    return share


def shortfall(plan: Plan, nodes: Sequence[Resources]) -> ServiceError:
    """The error for a run that doesn't fit. Ray itself would wait for ever."""
    missing = "; ".join(_missing(plan, nodes)) or "more on one node than any node has free"
    return ServiceError(
        f"The run (a learner, {plan}) needs {missing}. Add nodes, or lower cluster.encoders, "
        "cluster.actors, cluster.evaluators or the GPU shares."
    )


def _missing(plan: Plan, nodes: Sequence[Resources]) -> list[str]:
    totals = {
        "CPUs": (sum(role.cpus for role in plan.bundles), sum(node.cpus for node in nodes)),
        "GPUs": (sum(role.gpus for role in plan.bundles), sum(node.gpus for node in nodes)),
    }
    return [
        f"{wanted:g} {unit} and the cluster has {free:g} free, {wanted - free:g} too few"
        for unit, (wanted, free) in totals.items()
        if round(wanted - free, 4) > 0  # Ray counts in ten-thousandths
    ]
