"""Where a user has asked a network to run. On a machine with no GPU, it takes no torch to tell."""

import sys
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Literal, get_args

from boxseek.common.errors import ConfigError

if TYPE_CHECKING:
    import torch

Precision = Literal["auto", "bf16", "fp32"]
# Those of NVIDIA's cards and Jetson boards, of AMD's cards, and of WSL.
GPU_DRIVERS = ("/dev/nvidiactl", "/proc/driver/nvidia", "/dev/nvmap", "/dev/kfd", "/dev/dxg")


@dataclass(frozen=True)
class Target:
    device_name: str = "auto"
    precision: Precision = "auto"

    def __post_init__(self) -> None:
        if self.precision not in get_args(Precision):
            raise ConfigError(
                f"There is no precision {self.precision!r}. Choose auto, bf16 or fp32."
            )

    @cached_property
    def is_cpu(self) -> bool:
        may_have_gpu = sys.platform == "win32" or any(Path(one).exists() for one in GPU_DRIVERS)
        if self.device_name == "cpu" or (self.device_name == "auto" and not may_have_gpu):
            return True
        return self.device.type == "cpu"

    @cached_property
    def device(self) -> "torch.device":
        from boxseek.compute.devices import pick_device

        return pick_device(self.device_name)

    @cached_property
    def dtype(self) -> "torch.dtype":
        from boxseek.compute.devices import pick_dtype

        return pick_dtype(self.device, self.precision)
