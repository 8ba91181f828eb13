"""A saved agent is one safetensors file whose metadata is JSON. Nothing in it is ever run."""

import hashlib
import json
import os
from pathlib import Path
from typing import Any, Literal, NamedTuple

import pydantic
import safetensors
import safetensors.torch
import torch
from pydantic import Field, NonNegativeInt, PositiveInt
from torch import Tensor

from neucb_agents.saving.atomic import write_atomically
from neucb_agents.saving.values import decode, encode

FORMAT = 3
_LONGEST_HEADER = 100_000_000  # as in safetensors


class Header(pydantic.BaseModel, extra="allow"):
    """What it takes to build the agent again. A TableAgent adds ``table``."""

    format: PositiveInt = FORMAT
    agent: str
    settings: dict[str, Any]
    spec_classes: dict[str, str] = {}
    """The settings that are a user's subclass of a spec, with its name."""

    modules: dict[str, str] = {}
    """The module of each of the user's classes, by its name."""

    code: list[str] = []
    """The settings that are the user's code, and so must be given to ``load``."""

    seeds: list[NonNegativeInt] = Field(min_length=1)
    vector: bool
    context_shape: list[PositiveInt] = Field(min_length=1, max_length=2)
    space: list[Any] | None = None
    """The observations' space, unless it is a Box of ``context_shape``."""

    arms: int = Field(gt=0, lt=2**31)
    first_action: int = Field(gt=-(2**62), lt=2**62)
    dtype: Literal["float32", "float64"]


class Encoded(NamedTuple):
    """An agent as a file holds it: JSON data, and tensors that nothing else refers to."""

    about: dict[str, Any]
    tensors: dict[str, Tensor]


def pack(header: Header, state: dict[str, Any]) -> Encoded:
    tensors: dict[str, Tensor] = {}
    values = {key: encode(value, key, tensors) for key, value in state.items()}
    return Encoded(header.model_dump() | {"state": values}, tensors)


def unpack(encoded: Encoded) -> tuple[Header, dict[str, Any]]:
    """Give the header and the state. A state of format 1 still has that format's keys."""
    about, tensors = dict(encoded.about), encoded.tensors
    try:
        if about["format"] == 1:
            state = about.pop("counters") | tensors
        else:
            state = {key: decode(value, tensors) for key, value in about.pop("state").items()}
        return Header(**about), state
    except pydantic.ValidationError as error:
        fault = error.errors()[0]
        raise ValueError(f"its {fault['loc'][0]} is wrong: {fault['msg']}") from error
    except (KeyError, TypeError, AttributeError) as error:
        raise ValueError(f"its state is damaged: {error!r}") from error


def write(path: str | os.PathLike, about: dict[str, Any], tensors: dict[str, Tensor]) -> None:
    text = json.dumps(about)
    content = safetensors.torch.save(tensors, {"neucb": text, "sha256": _digest(text, tensors)})
    write_atomically(path, content)


def read(path: str | os.PathLike) -> Encoded:
    if not Path(path).is_file():
        raise FileNotFoundError(f"There is no saved agent at {path}")
    try:
        metadata, tensors = _contents(path)
        about = json.loads(metadata["neucb"])
        newer = about["format"] > FORMAT
    except (safetensors.SafetensorError, ValueError, KeyError, TypeError, RecursionError) as error:
        raise ValueError(f"{path} is damaged, or is not a saved agent: {error}") from error
    if newer:
        raise ValueError(
            f"{path} has format {about['format']}, from a newer neucb. This one reads up to"
            f" format {FORMAT}: upgrade it"
        )
    if metadata.get("sha256") != _digest(metadata["neucb"], tensors):
        raise ValueError(f"{path} is damaged: its checksum does not match its content")
    return Encoded(about, tensors)


def _contents(path: str | os.PathLike) -> tuple[dict[str, str], dict[str, Tensor]]:
    """Read through one handle, with no memory map, since a trainer may be replacing the file."""
    with open(path, "rb") as file, torch.device("cpu"):
        if (length := int.from_bytes(file.read(8), "little")) > _LONGEST_HEADER:
            raise ValueError("it has no header")
        metadata = json.loads(file.read(length))["__metadata__"]
        file.seek(0)
        return metadata, safetensors.torch.load(file.read())


def _digest(text: str, tensors: dict[str, Tensor]) -> str:
    digest = hashlib.sha256(text.encode())
    for key, tensor in sorted(tensors.items()):
        digest.update(f"{key} {tuple(tensor.shape)}".encode())
        digest.update(tensor.flatten().view(torch.uint8).numpy().data if tensor.numel() else b"")
    return digest.hexdigest()
