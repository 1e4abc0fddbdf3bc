from hypothesis import given
from hypothesis import strategies as st

from cpsnet.models.baseline import Slots


@given(st.lists(st.lists(st.sampled_from("abcdefgh"), unique=True, max_size=4)))
def test_a_name_keeps_its_slot_until_it_is_told_otherwise_and_the_limit_holds(windows):
    slots, owners = Slots(limit=4), {}
    for now, names in enumerate(windows, 1):
        places, fresh = slots.assign(names, now)
        assert len(set(places.tolist())) == len(names)
        for name, place, new in zip(names, places.tolist(), fresh.tolist(), strict=True):
            assert new == (owners.get(place) != name)
            owners[place] = name
        assert len(slots) <= 4


def test_the_name_that_has_been_away_longest_makes_room():
    slots = Slots(limit=2)
    for now, names in enumerate((["a", "b"], ["a"], ["c"]), 1):
        slots.assign(names, now)
    assert slots.names == ["a", "c"]
