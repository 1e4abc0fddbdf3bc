"""Imported once by the fork server, so that a service restarts in a moment, not in seconds."""

import os
import sys

import numpy as np
import torch

from cpsnet.cli.main import cpsnet
from cpsnet.models.bundle import load_bundle
from cpsnet.models.predictor import Predictor
from cpsnet.streams.services import join_service, score_service, scorer  # noqa: F401

torch.set_num_threads(1)
join_service.compile_kernels()
_bundle = load_bundle()
Predictor(_bundle, torch.device("cpu")).predict(np.zeros((1, 1, _bundle.width), np.float32), [1])


def run(command, environment, log):
    os.environ.clear()
    os.environ.update(environment)
    with log.open("a") as output:
        os.dup2(output.fileno(), 1), os.dup2(output.fileno(), 2)
    sys.argv = ["cpsnet", command]
    cpsnet()
