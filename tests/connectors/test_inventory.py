import csv
import random

import pytest

from cpsnet.connectors.inventory import parse_mac, read_inventory, write_inventory
from cpsnet.schema.errors import InputError
from cpsnet.schema.inventory import InventoryEntry
from cpsnet.schema.limits import MAX_DEVICES
from cpsnet.schema.windows import Device
from tests.connectors.made_up import DEVICES, mutations, save

EXPECTED = (
    InventoryEntry("Ofen Süd", ("02:00:00:ab:cd:0a",), ("10.0.0.10",), ("plant/oven", "plant/+/t")),
    InventoryEntry("office", (), ("10.1.0.0/24",)),
)
SAVED = {
    "clean": "device_name,mac,ip,topics\n"
    "Ofen Süd,02:00:00:ab:cd:0a,10.0.0.10,plant/oven;plant/+/t\noffice,,10.1.0.0/24,\n",
    "excel": "\ufeffsep=;\r\nAssets;;;\r\n;;;\r\nDevice Name;MAC Address;IP-Address;Topic\r\n"
    ' Ofen Süd ;02-00-00-AB-CD-0A;010.000.000.010;"plant/oven\nplant/+/t"\r\n;;;\r\n'
    "Upstairs;;;\r\noffice;n/a;10.1.0.0 - 10.1.0.255;-\r\n",
    "typed": "# my plant\rname\tmac\tip\tmain_topic\ttopics\tnotes\r"
    "Ofen Süd\t0200.00ab.cd0a\t10.0.0.10/24\tplant/oven\tplant/+/t\thot\r"
    "#old\t\t10.9.9.9\roffice\t\t10.1.0.*",
    "a row for each topic": "name,mac,ip,topic\nOfen Süd,2:0:0:ab:cd:a,10.0.0.10,plant/oven\n"
    "office,,10.1.0.0/255.255.255.0\nOfen Süd,020000ABCD0A,,plant/+/t\n",
}


@pytest.mark.parametrize("form", SAVED)
def test_an_inventory_reads_the_same_however_it_was_saved(tmp_path, form):
    assert read_inventory(save(tmp_path, "devices.csv", SAVED[form])) == EXPECTED


def test_datasenses_inventory_reads_as_it_is(public_data):
    inventory = read_inventory(public_data / "datasense/devices.csv")
    assert len(inventory) == 45
    assert sum(entry.role == "attacker" for entry in inventory) == 6
    assert sum(len(entry.topics) for entry in inventory) == 14
    assert all(entry.macs[0].islower() and len(entry.networks) == 1 for entry in inventory)


def test_a_range_covers_exactly_its_addresses(tmp_path):
    (entry,) = read_inventory(save(tmp_path, "a", "name,ip\na,10.0.0.5-9 FD00::0/64\n"))
    assert entry.networks == ("10.0.0.5", "10.0.0.6/31", "10.0.0.8/31", "fd00::/64")


@pytest.mark.parametrize(
    ("content", "fault"),
    [
        ("name,mac\na,2.00E+10\n", "line 2: '2.00E\\+10' is no MAC address"),
        ("name,mac\na,ff:ff:ff:ff:ff:ff\n", "line 2: .* broadcast or multicast"),
        ("name,ip\n\na,10.0.0.256\n", "line 3: '10.0.0.256' is no IP address"),
        ("name,ip\na,10.0.0.9-5\n", "is no IP address or range"),
        ("name,topic\na,plant/#/t\n", "is no MQTT topic filter"),
        ("name,ip\noverflow,10.0.0.1\n", "reserved"),
        ("name,ip\na,10.0.0.1,10.0.0.2\n", "3 cells under 2 headings"),
        ("name,ip,IP\n", "two columns are headed"),
        ("name,ip\na,10.0.0.1\nb,10.0.0.1\n", "'a' and 'b' both have the address 10.0.0.1"),
        ('name,ip\n"a,10.0.0.1\nb,10.0.0.2\n', "line 2: a quote is never closed"),
        ("a,10.0.0.1\n", "needs a row of headings"),
        ("name,ip\nSüd,10.0.0.1\n".encode("cp1252"), "line 2: not UTF-8; save the file as CSV"),
        ("name,ip\n".encode("utf-16"), "UTF-16; save it as UTF-8"),
        (b"PK\x03\x04[Content_Types].xml", "workbook; save the sheet as CSV"),
    ],
)
def test_a_fault_is_named_with_its_place_and_its_fix(tmp_path, content, fault):
    with pytest.raises(InputError, match=fault):
        read_inventory(save(tmp_path, "devices.csv", content))


def test_devices_are_limited(tmp_path):
    rows = [f"d{number},t/{number}\n" for number in range(MAX_DEVICES + 1)]
    assert (
        len(read_inventory(save(tmp_path, "a", "name,topic\n" + "".join(rows[1:])))) == MAX_DEVICES
    )
    with pytest.raises(InputError, match="over 20,000 devices"):
        read_inventory(save(tmp_path, "a", "name,topic\n" + "".join(rows)))


def test_a_device_with_no_name_goes_by_its_address(tmp_path):
    inventory = read_inventory(save(tmp_path, "a", "ip,mac\n10.0.0.1,\n10.0.0.2,2:0:0:0:0:2\n"))
    assert [entry.name for entry in inventory] == ["10.0.0.1", "02:00:00:00:00:02"]


def test_an_all_zero_address_is_none():
    assert (parse_mac("00:00:00:00:00:00"), parse_mac("00:00")) == ("", None)


def test_discovered_devices_read_back_beside_the_known_ones(tmp_path):
    router = "02:00:00:00:00:01"
    devices = [
        Device("Ofen Süd", "inventory", "02:00:00:ab:cd:0a", "10.0.0.10"),
        Device(router, "mac", router, "10.0.0.1"),
        Device("10.5.0.7", "ip", router, "10.5.0.7"),
        Device("overflow", "overflow"),
    ]
    topics = {"10.5.0.7": ["far/b", "far/a", "plant/oven"]}
    write_inventory(devices, topics, tmp_path / "devices.csv", EXPECTED)
    assert set(read_inventory(tmp_path / "devices.csv")) == {
        *EXPECTED,
        InventoryEntry(router, (router,), ("10.0.0.1",)),
        InventoryEntry("10.5.0.7", (), ("10.5.0.7",), ("far/b", "far/a")),
    }


@pytest.mark.parametrize("topic", ["=HYPERLINK(A1)", "@SUM(A1)", "-1/a", "'a", 'a"b'])
def test_a_topic_from_the_network_stays_text(tmp_path, topic):
    path = tmp_path / "devices.csv"
    write_inventory([Device(topic, "topic")], {topic: [topic, "=1"]}, path)
    with path.open(encoding="utf-8-sig", newline="") as file:
        assert not any(cell.startswith(tuple("=+-@")) for row in csv.reader(file) for cell in row)
    assert read_inventory(path) == (InventoryEntry(topic, topics=(topic, "=1")),)


def test_a_topic_that_would_read_back_as_a_list_or_a_filter_is_left_out(tmp_path):
    topics = {"a": ["b", "c;d", "e\nf", "#", "g/+"]}
    write_inventory([Device("a", "topic")], topics, tmp_path / "devices.csv")
    assert read_inventory(tmp_path / "devices.csv") == (InventoryEntry("a", topics=("b",)),)


def test_a_mutated_inventory_is_read_or_refused_in_a_sentence(tmp_path):
    read = 0
    for content in mutations(DEVICES.encode(), random.Random(3), 500):
        try:
            read += bool(read_inventory(save(tmp_path, "a", content)))
        except InputError as error:
            assert str(error).startswith(str(tmp_path)) and "\n" not in str(error)
    assert read > 50
