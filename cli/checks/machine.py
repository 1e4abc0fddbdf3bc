"""What this machine holds: inventories, the model, and a GPU."""

from collections.abc import Iterator
from pathlib import Path

from ...connectors.inventory import read_inventory
from ...schema.settings import Settings
from .findings import Finding, examine

NVIDIA_DEVICE = Path("/dev/nvidiactl")


def check_inventories(settings: Settings) -> Iterator[Finding]:
    for site in settings.sites:
        if path := site.devices:
            if path.exists():
                yield examine(f"{site.name}: inventory", lambda path=path: _inventory(path))
            else:
                yield Finding("fail", f"{site.name}: inventory", _missing(path, "site's devices"))


def check_model(settings: Settings) -> Iterator[Finding]:
    import torch  # here, so that its seconds pass while the other checks wait for servers

    from ...streams.services.model_watch import ModelWatch

    def try_model() -> str:
        predictor = ModelWatch(settings.model).predictor
        return f"{predictor.bundle.version} answers, on {predictor.backend}"

    if settings.model and not settings.model.exists():
        model = Finding("fail", "model", _missing(settings.model, "model"))
    else:
        model = examine("model", try_model)
    yield model
    if torch.cuda.is_available() and "answers, on cpu" in model.text:
        text = "its kernels did not work here; give Triton a C compiler and a writable home folder"
        yield Finding("warn", "GPU", text)
    elif torch.cuda.is_available():
        yield Finding("ok", "GPU", torch.cuda.get_device_name())
    elif not NVIDIA_DEVICE.exists():
        yield Finding("ok", "GPU", "none here, and none is needed")
    elif torch.version.cuda:
        text = (
            f"there is one, but torch cannot use it; install a driver for CUDA {torch.version.cuda}"
        )
        yield Finding("warn", "GPU", text)
    else:
        yield Finding("warn", "GPU", "there is one, but this torch is for CPUs; use the CUDA image")


def _inventory(path: Path) -> str:
    return f"{path} is readable, and lists {len(read_inventory(path)):,}"


def _missing(path: Path, setting: str) -> str:
    return f"there is no {path}; put it there, or correct the {setting} setting"
