import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

pytest_plugins = ["tests.servers.fixtures"]

# How long an example takes depends on the machine, and on whether a kernel is compiled yet.
settings.register_profile("untimed", deadline=None, suppress_health_check=[HealthCheck.too_slow])
settings.load_profile("untimed")


@pytest.fixture(scope="session")
def public_data():
    """The folder of other people's recordings, which the repository may not hold."""
    folder = Path(os.environ.get("CPSNET_TEST_DATA", Path(__file__).parents[2] / "shared/data"))
    if not folder.is_dir():
        pytest.skip(f"no public data at {folder}; set CPSNET_TEST_DATA")
    return folder
