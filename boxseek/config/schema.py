"""Every setting, with its default. docs/settings.md is written from the docstrings here."""

import re
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

Count = Annotated[int, Field(ge=1)]
Positive = Annotated[float, Field(gt=0)]
NonNegative = Annotated[float, Field(ge=0)]
Share = Annotated[float, Field(ge=0, le=1)]

NECK_HEADS = 4  # of attention, which share `neck.width` equally
DEVICE_NAME = re.compile(r"auto|cpu|cuda(?::([0-9]+))?")


def _device(name: str) -> str:
    if not DEVICE_NAME.fullmatch(name):
        raise ValueError("it should be auto, cpu, cuda or cuda:N")
    return name


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True
    )


class BackboneSettings(Section):
    """The frozen network that looks at each image once."""

    name: str = "vit_small_patch14_reg4_dinov2.lvd142m"
    """A timm DINOv2 model with registers, or a folder that holds its `model.safetensors`."""
    size: Annotated[int, Field(ge=56, le=1036)] = 364
    """Pictures are resized to the area of a square of this side. Unset, small objects raise it."""
    keep_aspect: bool = True
    """Otherwise they are squashed to that square."""
    int8: bool = True
    """Run it in int8 on a CPU, unless `cluster.precision` is set."""
    layers: Annotated[tuple[Count, ...], Field(min_length=1)] = (9, 12)
    """The blocks whose tokens are kept, counted from 1."""


# What runs and models from before these two settings did.
FORMAT_1_BACKBONE = {"keep_aspect": False, "int8": False}


class NeckSettings(Section):
    """The small trained network that turns the backbone's tokens into the agent's map."""

    width: Count = 160
    """Channels inside the neck: a multiple of 4."""
    channels: Count = 48
    """Channels of the map."""
    updates: Count | None = None
    """Gradient steps. Unset, it follows `epochs`."""
    epochs: Positive = 16
    """Passes over 5,000 images or more. A sixteenth of that gets twice as many."""
    batch: Count = 8
    """Images in a gradient step."""
    learning_rate: Positive = 2e-3
    """The peak of the schedule."""
    weight_decay: NonNegative = 0.2
    """Decoupled from the gradient, as in AdamW."""
    dropout: Annotated[float, Field(ge=0, lt=1)] = 0.2
    """The share of the backbone's channels hidden in each training image."""
    zoom: Annotated[float, Field(ge=0, le=1)] = 0.4
    """The token grid is rescaled at random, by up to e to this power."""


class AgentSettings(Section):
    """The decision process and the Q-network."""

    observer: Literal["map", "crop"] = "map"
    """Read the neck's map, or run a CNN on the warped box at every step, as the paper does."""
    starts: Literal["seeds", "paper"] = "seeds"
    """Search once from each seed; or from the whole image, and then from each corner in turn."""
    separate: bool = False
    """The paper's networks: one a class, with only the TD loss, and an SVM to score regions."""
    max_steps: Count = 16
    """A search without a trigger ends after this many steps."""
    marks: Annotated[int, Field(ge=0)] = 0
    """The latest triggers in an image that leave a mark on it."""
    alpha: Annotated[float, Field(gt=0, lt=1)] = 0.2
    """The size of a move, as a share of the box's side."""
    least_side: Annotated[float, Field(gt=0, lt=1)] = 0.02
    """No move shrinks a side below this share of the image."""
    trigger_iou: Share = 0.7
    """The IoU at which the trigger is rewarded."""
    history: Annotated[int, Field(ge=0)] = 10
    """Past actions in the state."""
    lattice: Annotated[int, Field(ge=3)] = 5
    """Points along each side at which the map is read. The outermost lie outside the box."""
    hidden: Count = 256
    """Units in each hidden layer."""
    depth: Count = 3
    """Hidden layers."""
    dropout: Annotated[float, Field(ge=0, lt=1)] = 0
    """In the hidden layers of separate networks."""
    crop_network: str = "resnet18"
    """The crop observer's timm architecture. `backbone.name` gives its weights."""
    crop_size: Annotated[int, Field(ge=32)] = 224
    """The side, in pixels, that the crop observer warps a box to."""


class ScorerSettings(Section):
    """The linear SVMs that score regions for separate networks."""

    c: Positive = 0.002
    """The SVM's C."""
    images: Annotated[int, Field(ge=2)] = 600
    """Training images that are searched for each class's hard negatives."""
    negative_iou: Annotated[float, Field(gt=0, le=1)] = 0.3
    """A region is a negative if it overlaps every object of the class by less than this."""
    positive_iou: Share = 1
    """A region that overlaps one by more than this is a positive, beside the true boxes."""


class RolloutSettings(Section):
    """How actors gather experience."""

    episodes: Count = 512
    """Episodes that step at once in each actor."""
    chunk_steps: Count = 16
    """Steps of those episodes in one chunk."""
    searches: Count = 1
    """The most searches in an episode. Each after the first starts in a corner."""
    seed_share: Share = 0.6
    """The share of episodes that start at a seed."""
    jitter_share: Share = 0.35
    """The share that start near an object. The rest start at the paper's five boxes."""
    final_epsilon: Share = 0.1
    """The chance of a guided random action once it has fallen from 1."""
    exploration: Annotated[float, Field(gt=0, le=1)] = 0.33
    """The share of training over which ε falls."""


class ReplaySettings(Section):
    """The stream and the learner's ring."""

    capacity: Count = 200_000
    """Transitions in the ring."""
    warm_up: Annotated[int, Field(ge=0)] = 16_000
    """Transitions gathered before the first update."""
    samples_per_insert: Positive = 2
    """How often a transition is learnt from, on average."""
    backlog: Count = 2
    """Actors wait while the stream holds this many chunks."""


class LearnerSettings(Section):
    """Deep Q-learning."""

    updates: Count | None = None
    """Gradient steps. Unset, it follows `epochs`, or else `samples_per_object`."""
    epochs: Positive | None = None
    """In an epoch, the actors take `agent.max_steps` steps for each class in each image."""
    samples_per_object: Positive = 250
    """For 12,000 objects or more. A quarter of that gets twice as many for each."""
    batch: Count = 512
    """Transitions in a gradient step."""
    learning_rate: Positive = 1e-3
    """The peak of the schedule."""
    weight_decay: NonNegative = 0.05
    """Decoupled from the gradient, as in AdamW."""
    optimiser: Literal["adamw", "sgd"] = "adamw"
    """SGD has a momentum of 0.9."""
    gamma: Annotated[float, Field(ge=0, lt=1)] = 0.7
    """The discount."""
    target_every: Count = 100
    """Updates between copies to the target network."""
    publish_every: Count = 50
    """Updates between broadcasts of the weights."""


class SearchSettings(Section):
    """How a trained agent looks for objects."""

    least_evidence: Annotated[float, Field(gt=0, lt=1)] = 0.01
    """A search starts wherever a class's evidence peaks above this."""
    peak_share: Share = 0.2
    """A cell counts as a peak if it has this share of the evidence of its best neighbour."""
    most_seeds: Count = 400
    """The most searches in one image."""
    steps: Count = 16
    """The most steps from one seed, or for one class in an image from the paper's starts."""
    refine: bool = True
    """Add the network's offsets to the final boxes, and let them vote."""
    overlap_tolerance: Positive = 0.5
    """A box that overlaps a better one of its class by this IoU keeps 1/e of its confidence."""
    nms_iou: Share = 0.6
    """Of two boxes of a class that overlap by more than this, the weaker is dropped."""


class StructuredSettings(Section):
    """The structured SVM, where `method` is `structured`."""

    features: Literal["map", "words"] = "map"
    """The neck's map, or the paper's visual words."""
    c: Annotated[tuple[Positive, ...], Field(min_length=1)] = (100,)
    """The values of C. Where there are several, cross-validation chooses for each class."""
    folds: Annotated[int, Field(ge=2)] = 3
    """Folds of that cross-validation."""
    tolerance: Annotated[float, Field(gt=0, lt=1)] = 0.02
    """The relative duality gap at which constraint generation stops."""
    absent_share: Share = 0
    """The share of the images without a class that are examples of its absence."""
    baseline: bool = True
    """Also train and score the paper's binary SVM."""
    binary_c: Annotated[tuple[Positive, ...], Field(min_length=1)] = (100,)
    """As `c`, for the baseline."""
    negatives: Count = 5
    """The baseline's background boxes from each image."""
    words: Count = 3000
    """Visual words in the codebook."""
    descriptors: Count = 100_000
    """SIFT descriptors that the codebook is clustered from."""
    grid: Annotated[int, Field(ge=2, le=256)] = 32
    """Cells along each side of the image, for visual words."""


class ClusterSettings(Section):
    """Where and how widely a run works. These may change when it is resumed."""

    device: Annotated[str, AfterValidator(_device)] = "auto"
    """`cpu`, `cuda` or `cuda:N`. `auto` uses a GPU where torch can run on one."""
    precision: Literal["auto", "bf16", "fp32"] = "auto"
    """`auto` uses bf16 where the hardware has it."""
    encoders: Count | None = None
    """Encoder actors. Unset, one for each CPU, up to four for each GPU and 16 in all."""
    actors: Count | None = None
    """Rollout actors. Unset, one for each four CPUs, up to one for each GPU and 8 in all."""
    evaluators: Count | None = None
    """Evaluator actors. Unset, one for each eight CPUs, up to 4; with GPUs, one."""
    worker_gpus: Positive | None = None
    """Ray's `num_gpus` for each of the three. Unset, they share what the learner leaves."""
    learner_gpus: Positive | None = None
    """Ray's `num_gpus` for the learner. Unset, one, or half if there is only one."""
    checkpoint_seconds: Annotated[float, Field(ge=0, le=3600)] = 30
    """The time between checkpoints."""
    evaluation_seconds: NonNegative = 60
    """The least time between scores during training."""
    evaluation_images: Count = 500
    """Held-out images in each of those scores."""
    patience_seconds: Positive = 120
    """How long to wait for Redis, or for room on the cluster, before stopping."""
    metrics_host: str = "127.0.0.1"
    """The address that serves Prometheus metrics."""
    metrics_port: Annotated[int, Field(ge=0, le=65535)] | None = None
    """Its port; 0 takes any. Unset, 9464 if it is free and any other if not."""


class Config(Section):
    """The whole run."""

    method: Literal["agent", "structured"] = "agent"
    """Deep Q-learning, or the structured SVM."""
    seed: Annotated[int, Field(ge=0, lt=2**63)] = 0
    """Seeds every random choice."""
    classes: tuple[str, ...] = ()
    """Train on these classes only. Empty means all."""
    other_images: Annotated[int, Field(ge=0)] | None = None
    """Of each split's images with none of the classes, keep a seeded sample of this many."""
    minutes: Positive | None = None
    """Fit the whole run, schedules included, to this time. The same as `--minutes`."""
    head_start: bool = True
    """On fewer than 5,000 images, begin from the packaged model and train for less long."""

    backbone: BackboneSettings = BackboneSettings()
    neck: NeckSettings = NeckSettings()
    agent: AgentSettings = AgentSettings()
    rollout: RolloutSettings = RolloutSettings()
    replay: ReplaySettings = ReplaySettings()
    learner: LearnerSettings = LearnerSettings()
    scorer: ScorerSettings = ScorerSettings()
    search: SearchSettings = SearchSettings()
    structured: StructuredSettings = StructuredSettings()
    cluster: ClusterSettings = ClusterSettings()

    @property
    def uses_neck(self) -> bool:
        return (
            self.agent.observer if self.method == "agent" else self.structured.features
        ) == "map"

    @model_validator(mode="after")
    def _agree(self) -> Self:
        if self.rollout.seed_share + self.rollout.jitter_share > 1:
            raise ValueError("rollout.seed_share and rollout.jitter_share add up to more than 1")
        if self.uses_neck and self.neck.width % NECK_HEADS:
            raise ValueError(
                f"neck.width can't be {self.neck.width}: it should be a multiple of {NECK_HEADS}"
            )
        if self.replay.capacity < self.learner.batch:
            raise ValueError("replay.capacity is less than learner.batch")
        if self.agent.starts == "seeds" and (self.agent.observer == "crop" or self.agent.separate):
            raise ValueError("the crop observer and separate networks need agent.starts = paper")
        rising = {
            "backbone.layers": self.backbone.layers,
            "structured.c": self.structured.c,
            "structured.binary_c": self.structured.binary_c,
        }
        for name, values in rising.items():
            if list(values) != sorted(set(values)):
                raise ValueError(f"{name} must rise")
        return self
