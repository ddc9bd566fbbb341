"""The newest transitions, on the learner's device."""

import math

import torch
from torch import Tensor

from boxseek.runs.checkpoint import RingState


class Ring:
    """A table of fixed capacity, so memory is flat. Its columns are those of the first add.

    A transition is one row of bytes, so that sampling is one gather of one cache line each.
    """

    def __init__(self, capacity: int, device: torch.device) -> None:
        self.capacity = capacity
        self.inserts = 0
        self._table = torch.empty(capacity, 0, dtype=torch.uint8, device=device)
        # For each column: its type, a row's shape, and the strides and offset in that type.
        self._layout: dict[str, tuple[torch.dtype, torch.Size, tuple[int, ...], int]] = {}
        # On the device too, so that a captured CUDA graph samples from a ring that still grows.
        self._size = torch.zeros((), dtype=torch.int64, device=device)

    def __len__(self) -> int:
        return min(self.inserts, self.capacity)

    @property
    def nbytes(self) -> int:
        return self._table.nbytes

    def add(self, columns: dict[str, Tensor]) -> None:
        if not self._layout:
            self._lay_out(columns)
        count = 0
        for name, column in self._columns(self._table).items():
            count, kept = len(columns[name]), columns[name][-self.capacity :]
            start = (self.inserts + count - len(kept)) % self.capacity
            before_wrap = min(len(kept), self.capacity - start)
            column[start : start + before_wrap] = kept[:before_wrap]
            column[: len(kept) - before_wrap] = kept[before_wrap:]
        self.inserts += count
        self._size.fill_(len(self))

    def sample(self, count: int, generator: torch.Generator) -> dict[str, Tensor]:
        """Uniformly, with replacement, and with no synchronisation."""
        rows = torch.randint(2**62, (count,), device=self._table.device, generator=generator)
        return self._columns(self._table.index_select(0, rows.remainder_(self._size)))

    def state(self) -> RingState:
        return RingState(inserts=self.inserts, columns=self._columns(self._table[: len(self)]))

    def restore(self, state: RingState) -> None:
        self.add(state.columns)
        self.inserts = state.inserts

    def _lay_out(self, columns: dict[str, Tensor]) -> None:
        """The widest types come first, which keeps every column aligned."""
        widest_first = sorted(columns.items(), key=lambda item: -item[1].itemsize)
        width = 8 * math.ceil(sum(values[0].nbytes for values in columns.values()) / 8)
        offset = 0
        for name, values in widest_first:
            row, unit = values[0].contiguous(), values.itemsize
            strides = (width // unit, *row.stride())
            self._layout[name] = (values.dtype, row.shape, strides, offset // unit)
            offset += row.nbytes
        self._table = self._table.new_empty(self.capacity, width)

    def _columns(self, rows: Tensor) -> dict[str, Tensor]:
        """Views of `rows`, which must begin its storage."""
        count, typed = len(rows), dict[torch.dtype, Tensor]()
        for dtype, *_ in self._layout.values():
            if dtype not in typed:
                typed[dtype] = rows.view(dtype)
        return {
            name: typed[dtype].as_strided((count, *shape), strides, offset)
            for name, (dtype, shape, strides, offset) in self._layout.items()
        }
