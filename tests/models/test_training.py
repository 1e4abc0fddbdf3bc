import numpy as np
import pytest
import torch
from msgspec import structs

from cpsnet.models.augmentation import views_of
from cpsnet.models.checkpoint import Checkpoint
from cpsnet.models.encoding import encode_rows, fit_columns
from cpsnet.models.examples import Histories
from cpsnet.models.predictor import Predictor
from cpsnet.models.recipe import PAPER
from cpsnet.models.sampling import StreamSampler
from cpsnet.models.training import Trainer, fit_calibration
from cpsnet.schema.errors import InputError
from cpsnet.schema.features import CYBER_INDEX
from tests.models.made_up import QUICK, examples_of

RECON, DOS = 1, 11
EXAMPLES = examples_of([[0] * 12 + [RECON] * 3 + [0] * 6 + [DOS] * 3 + [0] * 6] * 10)


def trainer(recipe=QUICK, examples=EXAMPLES):
    return Trainer(recipe.split(examples), recipe)


def test_a_model_learns_the_newest_window_of_held_out_runs():
    recipe = structs.replace(QUICK, classes=8, epochs=1, epoch_steps=240, batch=64, head_share=0.85)
    bundle, test = trainer(recipe).run(), recipe.split(EXAMPLES).test
    rows = Histories(encode_rows(bundle.card.columns, EXAMPLES.rows), EXAMPLES.facts["previous"])
    found = Predictor(bundle).predict(*rows.gather(test)).argmax(1)
    names = {0: "benign", RECON: "recon", DOS: "dos"}
    truth = np.array([bundle.classes.index(names[k]) for k in EXAMPLES.facts["label"][test]])
    assert (found == truth)[truth == 0].mean() > 0.95
    assert (found == truth)[truth > 0].mean() > 0.8


def test_an_interrupted_run_resumes_to_the_same_model(tmp_path):
    def interrupt(step):
        if step == 5:
            raise KeyboardInterrupt

    recipe = structs.replace(QUICK, shape=structs.replace(QUICK.shape, dropout=0.2))
    path, steps = tmp_path / "checkpoint", []
    with pytest.raises(KeyboardInterrupt):
        trainer(recipe).run(path, interrupt)
    resumed = trainer(recipe).run(path, steps.append)
    assert steps == [4, 5, 6]
    assert resumed.version == trainer(recipe).run().version
    other_seed = trainer(structs.replace(recipe, seed=1))
    with pytest.raises(InputError, match="other inputs or options"):
        other_seed.run(path)
    assert other_seed.run().version != resumed.version


def test_the_papers_protocol_passes_over_the_training_side_each_epoch():
    shape = structs.replace(QUICK.shape, readout="average")
    steps = []
    recipe = structs.replace(PAPER, shape=shape, classes=2, epochs=1)
    bundle = trainer(recipe).run(on_step=steps.append)
    assert steps == [1, 2, 3, 4]  # 240 windows in batches of 64
    assert bundle.classes == ("benign", "attack")


def test_patience_counts_epochs_since_the_best_whose_weights_are_kept():
    network = torch.nn.Linear(1, 1)
    checkpoint, stalled = Checkpoint(network, None, ""), []
    for loss in (3.0, 1.0, 2.0, 1.5):
        network.bias.data.fill_(loss)
        checkpoint.record(loss)
        stalled.append(checkpoint.stalled(2))
    assert stalled == [False, False, False, True]
    assert checkpoint.best["bias"].item() == 1


@pytest.mark.parametrize(("label", "lacking"), [(0, "attack"), (RECON, "benign")])
def test_one_kind_of_window_is_not_enough(label, lacking):
    with pytest.raises(InputError, match=f"no {lacking} windows"):
        trainer(examples=examples_of([[label] * 20] * 5))


def test_calibration_recovers_a_known_temperature_and_bias():
    torch.manual_seed(0)
    logits = 4 * torch.randn(20_000, 3)
    labels = (logits / 2 + torch.tensor([1.5, 0, 0])).softmax(1).multinomial(1)[:, 0]
    found = fit_calibration(logits, labels, torch.ones(len(labels)), attack_odds=np.inf)
    assert (found.temperature, found.benign_bias) == pytest.approx((2, 1.5), rel=0.05)


def test_calibration_does_not_take_a_dataset_crowded_with_attacks_for_a_plant():
    undecided, labels = torch.zeros(1000, 2), torch.arange(1000) % 2
    calibration = fit_calibration(undecided, labels, torch.ones(1000))
    assert calibration.apply(undecided)[0, 1].item() == pytest.approx(0.05, abs=0.002)


def test_benign_rows_with_a_new_caller_are_drawn_often():
    examples = examples_of([[0] * 990 + [RECON] * 10])
    visitors = examples.rows[:, CYBER_INDEX["network_young-served-packets_count"]]
    visitors[:], visitors[500:505] = 0, 40
    columns, facts = fit_columns(examples.rows), examples.facts
    histories = Histories(encode_rows(columns, examples.rows), facts["previous"])
    sampler = StreamSampler(histories, np.arange(1000), facts, columns)
    assert sampler.chance(np.arange(500, 505)).sum() == pytest.approx(0.25, abs=0.03)


def test_batches_cover_rare_classes_short_histories_and_absent_features():
    examples = examples_of([[0] * 990 + [RECON] * 10])
    columns, facts = fit_columns(examples.rows), examples.facts
    histories = Histories(encode_rows(columns, examples.rows), facts["previous"])
    sampler = StreamSampler(histories, np.arange(1000), facts, columns)
    batch = sampler.draw(1000, np.random.default_rng(0))
    assert 0.4 < facts["label"][batch.places].mean() < 0.6
    assert {1, 2, 128} <= set(batch.used)
    for view in views_of(columns).values():
        assert (np.isnan(batch.histories[:, -1]) == view.absent).all(1).any()
