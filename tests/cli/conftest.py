import pytest

from cpsnet.replay.testbed import simulate_corpus


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    folder = tmp_path_factory.mktemp("corpus")
    list(simulate_corpus(folder, seed=3, plants=5, minutes=3))
    return folder
