"""Every model that can be compared, by name."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import NamedTuple

from msgspec import structs

from ...schema.errors import InputError
from ..bundle import Shape
from ..cpsnet import CpsnetShape
from ..encoding import Modality
from ..rivals.classical import CLASSICAL
from ..rivals.encoders import ENCODERS
from ..rivals.shapes import AblationShape, EncoderShape


class Design(NamedTuple):
    """A network for windows."""

    shape: Callable[[CpsnetShape], Shape] = lambda frame: frame
    only: Modality | None = None
    paper_head: bool = False  # averages alone, with nothing about the newest window


def _ablated(**changes: object) -> Design:
    return Design(lambda frame: structs.replace(AblationShape(frame), **changes))


_BASELINES = {
    "cnn-bilstm": Design(partial(EncoderShape, "cnn-bilstm"), only="cyber"),
    "wdcnn": Design(partial(EncoderShape, "wdcnn"), only="physical"),
    "early-fusion": Design(partial(EncoderShape, "cnn-bilstm")),
}
_ENCODERS = {
    name: Design(partial(EncoderShape, name)) for name in ENCODERS if name not in _BASELINES
}
_ABLATIONS = {
    **{f"no-{part}": _ablated(without=(part,)) for part in ("msbr", "cpa", "hssf", "bi-mamba")},
    "cyber-only": Design(only="cyber"),
    "physical-only": Design(only="physical"),
    "late-fusion": _ablated(late_fusion=True),
    **{f"scale-{scale}": _ablated(scales=(scale,)) for scale in (1, 2, 3)},
    "scales-1-2": _ablated(scales=(1, 2)),
    "paper-head": Design(paper_head=True),
}
DESIGNS = {"cpsnet": Design(), **_ENCODERS, **_BASELINES, **_ABLATIONS}
GROUPS = {
    "default": ("cpsnet", "bigru", "random-forest", "xgboost"),
    "all": (*CLASSICAL, *DESIGNS),
    "datasense": (*CLASSICAL, *_ENCODERS),
    "classical": tuple(CLASSICAL),
    "baselines": ("cpsnet", *_BASELINES),
    "ablations": ("cpsnet", *_ABLATIONS),
}


def choose_models(choices: Iterable[str], windows: bool) -> list[str]:
    """Names and groups as names. Plain records have no history, and no two modalities."""
    usable, chosen = GROUPS["all" if windows else "datasense"], []
    for choice in choices:
        if choice not in (*GROUPS, *GROUPS["all"]):
            raise InputError(
                f"no model is called {choice!r}; choose from {', '.join(GROUPS['all'])}, "
                f"or the groups {', '.join(GROUPS)}"
            )
        names = [name for name in GROUPS.get(choice, [choice]) if name in usable]
        if not names:
            raise InputError(
                f"{choice} needs windows of packets and readings, and these inputs are plain "
                "records; choose from the group datasense"
            )
        chosen += names
    return list(dict.fromkeys(chosen))
