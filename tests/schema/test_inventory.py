import pytest

from cpsnet.schema.inventory import topic_matches


@pytest.mark.parametrize(
    ("topic_filter", "topic", "matches"),
    [
        ("a/+/c", "a/b/c", True),
        ("a/+", "a/b/c", False),
        ("a/#", "a", True),
        ("a/#", "ab/c", False),
        ("#", "$SYS/load", False),
    ],
)
def test_topic_filters_follow_mqtt(topic_filter, topic, matches):
    assert topic_matches(topic_filter, topic) is matches
