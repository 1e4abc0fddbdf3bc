import pytest

from cpsnet.models.feature_lists import read_feature_list
from cpsnet.schema.errors import InputError


def test_the_papers_sets_are_nested_and_hold_no_address_list():
    binary, multiclass = map(read_feature_list, ("datasense-12", "datasense-17"))
    assert (len(binary), len(multiclass)) == (10, 14)
    assert set(binary) < set(multiclass)
    assert [name for name in multiclass if "_ips" in name or "_macs" in name] == [
        "network_ips_all_count"
    ]


def test_a_list_saved_on_windows_reads_as_a_clean_one(tmp_path):
    path = tmp_path / "features.txt"
    path.write_bytes(b"\xef\xbb\xbfnetwork_ttl_avg \r\n\r\nlog_present\r\nnetwork_ttl_avg")
    assert read_feature_list(str(path)) == ("network_ttl_avg", "log_present")


@pytest.mark.parametrize(
    ("text", "fault"),
    [(None, "no such file"), ("\n", "lists no features"), ("network_ips_src", "'network_ips_src'")],
)
def test_a_bad_list_is_explained(tmp_path, text, fault):
    path = tmp_path / "features.txt"
    if text:
        path.write_text(text)
    with pytest.raises(InputError, match=fault):
        read_feature_list(str(path))
