import pytest

from cpsnet.connectors.times import AmbiguousError, find_zone, parse_time, time_text
from cpsnet.schema.errors import InputError
from tests.connectors.made_up import at


@pytest.mark.parametrize(
    "written",
    [
        "2025-01-16T04:00:03.120Z",
        "2025-01-16T04:00:03.120000999Z",
        "2025-01-16t04:00:03.12z",
        "2025-01-16 05:00:03,120+01:00",
        "2025-01-16T05:00:03.120000+0100",
        "2025-01-16T05:00:03.120000Z+0100",
        "2025-01-16 04:00:03.12 UTC",
        "2025/01/15 23:00:03.12 -05:00",
        "20250116T040003.12Z",
        "Thu, 16 Jan 2025 04:00:03.12 GMT",
        "January 16th, 2025 at 4:00:03.12 AM UTC",
        "16-Jan-25 09:30:03.12 GMT+5:30",
        1737000003.12,
        1737000003120,
        "1737000003120.0",
        "1737000003120000",
        "1737000003120000000",
    ],
)
def test_spellings_of_one_instant_agree(written):
    assert parse_time(written) == at(3.12)


@pytest.mark.parametrize(
    "written",
    [
        "2025-01-16T05:00:03.120",
        "Jan 16, 2025 @ 05:00:03.120",
        "16.01.2025 05:00:03,120",
        "16/01/2025 05:00:03.120",
        "1/16/25 5:00:03.120 AM",
    ],
)
def test_a_time_with_no_zone_needs_one(written):
    with pytest.raises(AmbiguousError, match="no zone; give it with --timezone"):
        parse_time(written)
    assert parse_time(written, find_zone("Europe/Berlin")) == at(3.12)
    assert parse_time(written, find_zone("+01:00")) == at(3.12)


@pytest.mark.parametrize(
    ("written", "fault"),
    [
        ("01/02/2025 10:00:00", "day first or month first"),
        ("2025-10-26 02:30:00", "change of clocks"),
        ("2025-03-30 02:30:00", "change of clocks"),
        ("1/16/2025 5:00", "lost its seconds"),
        ("2025-01-16 05:00", "lost its seconds"),
    ],
)
def test_a_time_with_two_meanings_is_not_guessed(written, fault):
    with pytest.raises(AmbiguousError, match=fault):
        parse_time(written, find_zone("Europe/Berlin"))


@pytest.mark.parametrize(
    "written", [None, "", "soon", 45673.17, "1.737E+12", "9999-01-01T00:00:00Z", "2025-13-01", []]
)
def test_what_is_no_time_gives_none(written):
    assert parse_time(written) is None


def test_written_times_read_back():
    assert [parse_time(time_text(at(s))) for s in (0, 0.5, 0.000001)] == [at(0), at(0.5), at(1e-6)]


@pytest.mark.parametrize("name", ["Mars/Olympus", "../etc", "Europe", "+99:00"])
def test_an_unknown_zone_is_refused(name):
    with pytest.raises(InputError, match="unknown time zone"):
        find_zone(name)
