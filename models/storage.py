"""Tensors and a JSON text in one safetensors file. Nothing is ever unpickled."""

from collections.abc import Mapping
from pathlib import Path

from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from ..schema.errors import InputError


def write_tensors(path: Path, tensors: Mapping[str, Tensor], key: str, text: bytes) -> None:
    """A reader, or a crash, meets the old file or the new one and never half of one."""
    plain = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    partial = path.with_name(f"{path.name}.partial")
    partial.write_bytes(save(plain, {key: text.decode()}))
    partial.replace(path)


def read_tensors(path: Path, key: str, kind: str) -> tuple[dict[str, Tensor], str]:
    path.open("rb").close()  # for the system's own words on a wrong path
    try:
        with safe_open(path, "pt") as file:
            text = (file.metadata() or {})[key]
            # Copied, as they would otherwise change with the file that they are mapped from.
            return {name: file.get_tensor(name).clone() for name in file.keys()}, text  # noqa: SIM118
    except (SafetensorError, KeyError) as error:
        raise InputError(
            f"{path} is not {kind}, or is cut short; give a file that `cpsnet train` wrote"
        ) from error
