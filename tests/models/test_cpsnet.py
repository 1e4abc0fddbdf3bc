import numpy as np
import pytest
import torch
from msgspec import structs

from cpsnet.models.blocks import BiMamba, TemporalConv
from cpsnet.models.cpsnet import PRESETS
from cpsnet.models.encoding import choose_columns
from cpsnet.models.history import LENGTHS
from cpsnet.models.network import Output
from cpsnet.models.training import diagnosis_loss
from tests.models.made_up import random_histories

COLUMNS = choose_columns()


@pytest.mark.parametrize("length", LENGTHS)
@pytest.mark.parametrize("readout", ["newest", "average"])
def test_kernels_give_what_the_float64_references_give(readout, length):
    torch.manual_seed(0)
    network = structs.replace(PRESETS["small"], readout=readout).build(COLUMNS, 50).eval()
    histories = torch.from_numpy(random_histories(COLUMNS, 3, length))
    fast = network(histories).logits
    exact = network.double()(histories.double()).logits
    torch.testing.assert_close(fast.double(), exact, rtol=0, atol=2e-5)


def test_the_loss_reaches_every_parameter():
    network = PRESETS["tiny"].build(COLUMNS, 8)
    output = network(torch.from_numpy(random_histories(COLUMNS, 4, 32)), span=8)
    diagnosis_loss(output, torch.arange(4), torch.zeros(4, dtype=torch.bool)).backward()
    assert [name for name, p in network.named_parameters() if not p.grad.abs().sum() > 0] == []


def test_the_loss_adds_each_modality_at_three_tenths():
    task, cyber, physical = (torch.tensor([[p, 1 - p]]).log() for p in (0.5, 0.25, 0.125))
    output = Output(task, task, (cyber, physical))
    loss = diagnosis_loss(output, torch.tensor([0]), torch.tensor([False]))
    assert loss.item() == pytest.approx(np.log(2) + 0.3 * np.log(4) + 0.3 * np.log(8))


def test_an_attackers_row_may_be_called_benign_or_by_its_attack():
    logits = torch.tensor([[0.3, 0.5, 0.2]]).log()
    loss = diagnosis_loss(Output(logits, logits), torch.tensor([2]), torch.tensor([True]))
    assert loss.item() == pytest.approx(-np.log(0.3 + 0.2))


def test_the_papers_size_has_about_its_parameters():
    network = structs.replace(PRESETS["paper"], readout="average").build(COLUMNS, 50)
    assert sum(p.numel() for p in network.parameters()) == pytest.approx(2.3e6, rel=0.05)


def test_bi_mamba_carries_a_change_both_ways():
    torch.manual_seed(0)
    block, x = BiMamba(8, 4, 2).double(), torch.randn(1, 32, 8).double()
    changed = x.clone()
    changed[:, 16] += 1
    assert (block(x) != block(changed)).any(-1).all()


@pytest.mark.parametrize("length", [2, 9])
def test_a_convolutions_average_equals_the_average_of_its_output(length):
    conv, x = TemporalConv(5, 4), torch.randn(3, length, 5)
    torch.testing.assert_close(conv.average(x), conv(x).mean(1))


@pytest.mark.parametrize("names", [["log_messages_count"], ["network_top-protocol"]])
def test_a_single_feature_is_enough_to_build_on(names):
    columns = choose_columns(names)
    network = PRESETS["tiny"].build(columns, 2).eval()
    logits = network(torch.from_numpy(random_histories(columns, 4, 8))).logits
    assert logits.isfinite().all()
    assert len(logits.unique(dim=0)) == 4
