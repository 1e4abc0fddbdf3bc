import pytest

from cpsnet.schema.errors import InputError
from cpsnet.schema.settings import Settings, load_settings


def test_flags_win_over_variables_which_win_over_the_file(tmp_path, monkeypatch):
    config = tmp_path / "cpsnet.toml"
    config.write_bytes(
        b'\xef\xbb\xbf[kafka]\r\nbootstrap_servers = "file:1"\r\n[service]\r\nfeed_silence_s = 7'
    )
    assert load_settings(config).kafka.bootstrap_servers == "file:1"
    monkeypatch.setenv("CPSNET_KAFKA__BOOTSTRAP_SERVERS", "variable:1")
    assert (
        load_settings(config, kafka={"bootstrap_servers": None}).kafka.bootstrap_servers
        == "variable:1"
    )
    settings = load_settings(config, kafka={"bootstrap_servers": "flag:1"})
    assert (settings.kafka.bootstrap_servers, settings.service.feed_silence_s) == ("flag:1", 7)


def test_a_misspelt_key_is_named_and_its_value_is_not(tmp_path):
    config = tmp_path / "cpsnet.toml"
    config.write_text('[kafka]\npasword = "hunter2"\n')
    with pytest.raises(InputError, match=r"kafka\.pasword") as caught:
        load_settings(config)
    assert "hunter2" not in str(caught.value)


def test_a_variable_with_one_underscore_is_refused(monkeypatch):
    monkeypatch.setenv("CPSNET_SERVICE_PORT", "80")  # Kubernetes sets it, and it is not ours
    assert load_settings().service.port == 0
    monkeypatch.setenv("CPSNET_KAFKA_TLS", "true")
    with pytest.raises(InputError, match="write CPSNET_KAFKA__TLS"):
        load_settings()


def test_an_empty_variable_is_not_set(monkeypatch):
    for name in ("MODEL", "SITES", "KAFKA__CA_FILE", "ELASTICSEARCH__URL", "FILEBEAT__TOPICS"):
        monkeypatch.setenv(f"CPSNET_{name}", "")
    assert load_settings() == Settings()


@pytest.mark.parametrize("server", ["elasticsearch", "kibana"])
def test_a_certificate_for_a_plain_http_url_is_refused(server):
    load_settings(**{server: {"url": "https://host", "ca_file": __file__}})
    with pytest.raises(InputError, match=f"{server}: .*url is not https"):
        load_settings(**{server: {"url": "http://host", "ca_file": __file__}})


@pytest.mark.parametrize("url", ["https://host/?key=hunter2", "https://host/app/home", "host:9200"])
@pytest.mark.parametrize("server", ["elasticsearch", "kibana"])
def test_a_url_is_a_server_s_address_and_no_more(server, url):
    with pytest.raises(InputError, match=f"{server}.url") as caught:
        load_settings(**{server: {"url": url}})
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize(
    ("values", "ending"),
    [
        ({"kafka": {"sasl_mechanism": "plain"}}, "'PLAIN', 'SCRAM-SHA-256' or 'SCRAM-SHA-512'"),
        ({"sites": [{"readings_from": "tap"}]}, "input should be 'filebeat' or 'packets'"),
        ({"sites": []}, "sites: list at least one site"),
    ],
)
def test_an_error_gives_the_choices_as_they_are_spelt_and_no_other_fault(values, ending):
    with pytest.raises(InputError) as caught:
        load_settings(**values)
    assert str(caught.value).endswith(ending)


def test_brokers_are_taken_as_people_list_them():
    kafka = load_settings(kafka={"bootstrap_servers": " a:1, b,c.d:3,[::1],"}).kafka
    assert kafka.bootstrap_servers == "a:1,b:9092,c.d:3,[::1]:9092"


@pytest.mark.parametrize(
    "servers", [",", "kafka:port", "a:1 b:1", "SSL://kafka:1", "me:hunter2@kafka:1"]
)
def test_a_broker_is_a_host_and_a_port(servers):
    with pytest.raises(InputError, match=r"kafka\.bootstrap_servers: ") as caught:
        load_settings(kafka={"bootstrap_servers": servers})
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("[[detection.suppressions]]\nsources = ['10.0.0.5']", "until: field required"),
        ("[[detection.suppressions]]\nuntil = 2027-01-01T00:00:00", "timezone"),
        ("[[detection.suppressions]]\nuntil = 2027-01-01T00:00:00Z\nfamilies = ['scan']", "recon"),
        ("[[detection.maintenance]]\nuntil = 2027-01-01T00:00:00Z", "start: field required"),
        (
            "[[detection.maintenance]]\nstart = 2027-01-02T00:00:00Z\nuntil = 2027-01-01T00:00:00Z",
            "later than",
        ),
    ],
)
def test_a_suppression_must_expire_and_make_sense(tmp_path, text, complaint):
    (tmp_path / "cpsnet.toml").write_text(text)
    with pytest.raises(InputError, match=complaint):
        load_settings(tmp_path / "cpsnet.toml")
