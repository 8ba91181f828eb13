"""Passes memory between torch and NumPy. One conversion costs as much as a small kernel."""

from typing import Any

import numpy as np
import torch
from torch import Tensor


class _View(tuple):
    """A tensor's address and its NumPy view, kept on the tensor. A copy of it does not get one."""

    def __reduce__(self) -> Any:
        return tuple, ()


def as_array(tensor: Tensor) -> np.ndarray:
    view = tensor.__dict__.get("_view")
    if not view or view[0] != tensor.data_ptr():
        view = tensor.__dict__["_view"] = _View((tensor.data_ptr(), tensor.numpy()))
    return view[1]


def as_arrays(values: tuple[Any, ...]) -> list[Any]:
    """``as_array`` of each tensor among ``values``, without a call where the view is ready."""
    arrays = []
    for value in values:
        if type(value) is Tensor:
            view = value.__dict__.get("_view")
            value = view[1] if view and view[0] == value.data_ptr() else as_array(value)
        arrays.append(value)
    return arrays


def as_tensor(array: np.ndarray) -> Tensor:
    tensor = torch.from_numpy(array)
    tensor.__dict__["_view"] = _View((tensor.data_ptr(), array))
    return tensor


def rows(tensor: Tensor) -> list[Tensor]:
    """The slices along the first axis. On the CPU they come with their views, for less."""
    return [as_tensor(row) for row in tensor.numpy()] if tensor.is_cpu else list(tensor)
