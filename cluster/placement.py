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
    def crop_actor(self) -> Resources:
        """Actors that run a CNN keep the learner waiting, so they share out its threads."""
        return replace(self.worker, threads=max(1, self.lone_learner.threads // self.actors))

    def __str__(self) -> str:
        return f"{self.encoders} encoding, {self.actors} acting, {self.evaluators} evaluating"


def plan_for(nodes: Sequence[Resources], settings: ClusterSettings) -> Plan:
    """Raises ServiceError with the shortfall, because Ray itself would wait for ever."""
    if not nodes:
        return Plan(1, 1, 1, *[Resources(cpus=0)] * 3)
    cpus = int(sum(node.cpus for node in nodes))
    gpus = 0 if settings.device == "cpu" else sum(node.gpus for node in nodes)
    on_gpus = gpus > 0 or settings.device == "cuda"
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
    _check_room(nodes, [plan.learner, *[plan.worker] * workers], plan)
    return plan


def _between(least: int, value: int, most: int) -> int:
    return max(least, min(value, most))


def _gpu_share(spare: float, workers: int) -> float:
    """The largest of 1, 1/2, 1/4... that fits, since a fraction can't straddle two GPUs."""
    share = 1.0
    while share * workers > spare and share > 1 / 64:
        share /= 2
    return share


def _check_room(nodes: Sequence[Resources], roles: Sequence[Resources], plan: Plan) -> None:
    free = [[node.cpus, node.gpus] for node in nodes]
    for role in roles:
        fits = [room for room in free if room[0] >= role.cpus and room[1] >= role.gpus - 1e-6]
        if not fits:
            break
        fits[0][0] -= role.cpus
        fits[0][1] -= role.gpus
    else:
        return
    wanted = {"CPUs": sum(r.cpus for r in roles), "GPUs": sum(r.gpus for r in roles)}
    there = {"CPUs": sum(n.cpus for n in nodes), "GPUs": sum(n.gpus for n in nodes)}
    short = [
        f"{wanted[unit]:g} {unit} and the cluster has {there[unit]:g} free, "
        f"{wanted[unit] - there[unit]:g} too few"
        for unit in wanted
        if wanted[unit] > there[unit]
    ]
    raise ServiceError(
        f"The run (a learner, {plan}) needs "
        f"{'; '.join(short) or 'more on one node than any node has free'}. Add nodes, or lower "
        "cluster.encoders, cluster.actors, cluster.evaluators or the GPU shares."
    )
