import numpy as np
import pytest

from cpsnet.models.encoding import CATALOGUE, Column, choose_columns, encode_rows, fit_columns
from cpsnet.schema.errors import InputError

PACKETS, PROTOCOL = "network_packets_all_count", "network_top-protocol"


def rows_with(name, values):
    rows = np.full((len(values), len(CATALOGUE)), np.nan)
    rows[:, Column(name).place] = values
    return rows


def test_quantities_are_logged_then_standardised_and_absence_survives():
    rows = rows_with(PACKETS, [0, np.e**4 - 1, np.nan])
    columns = fit_columns(rows)
    assert [column.name for column in columns] == [PACKETS]
    np.testing.assert_allclose(encode_rows(columns, rows)[:, 0], [-1, 1, np.nan])


def test_absurd_values_stay_finite():
    rows = rows_with(PACKETS, [np.inf, -1e300])
    assert encode_rows(choose_columns([PACKETS]), rows)[:, 0].tolist() == [12, -12]


def test_a_code_that_the_model_never_met_reads_as_absent():
    encoded = encode_rows((Column(PROTOCOL, categories=5),), rows_with(PROTOCOL, [4, 5, -1]))
    np.testing.assert_equal(encoded[:, 0], [4, np.nan, np.nan])


def test_no_model_reads_a_column_that_gives_away_the_capture_rig():
    assert not [c for c in choose_columns() if "packet-size" in c.name or "time-delta" in c.name]
    with pytest.raises(InputError, match="network_packet-size_min"):
        choose_columns([PACKETS, "network_packet-size_min"])
