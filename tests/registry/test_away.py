"""A registry's trouble is never a record's fault."""

import base64
import ssl
import subprocess
import sys
import threading

import pytest
import trustme

from stream_nb.errors import InputError, SettingsError
from stream_nb.kafka.broker import HOST, free_port
from stream_nb.records.registry import api, lookup
from stream_nb.records.registry.registry import Registry, RegistryAway
from tests.support.registry import avro_writer, forwarded, record

SCHEMA = {"schema": '{"type": "record", "name": "Empty", "fields": []}'}
UNKNOWN = (404, {"error_code": 40403, "message": "Schema not found"})
PASSWORD = "s3cret/ö"


def value(id):
    return id.to_bytes(5)


@pytest.mark.parametrize(
    ("answer", "said"),
    [
        ((500, {"error_code": 50001, "message": "Error in the backend data store"}), "answers 500"),
        ((503, b"<html>"), "answers 503 Service Unavailable"),
        ((429, b""), "answers 429 Too Many Requests"),
        ((401, b""), "wants a login"),
        ((403, {"error_code": 40301}), "forbids this client to GET /s"),
        ((404, b"Not Found"), "no schema registry"),
        ((404, {"error_code": 404, "message": "HTTP 404 Not Found"}), "no schema registry"),
        ((200, b"<html>Please log in</html>"), "no schema registry"),
        ((200, {"status": "up"}), "no schema registry"),
        ((200, b" " * (api.MAX_ANSWER_BYTES + 1)), "more than 8,388,608 bytes"),
    ],
    ids=range(10),
)
def test_a_bad_answer_is_said_and_not_remembered(serve, answer, said):
    answers = iter([answer, answer, (200, SCHEMA)])
    registry = Registry(serve(lambda request: next(answers)))
    for attempt in (registry.check, lambda: registry.to_json(value(1))):
        with pytest.raises(RegistryAway, match=said):
            attempt()
    assert registry.to_json(value(1)) == registry.to_json(value(1)) == b"{}"


def test_a_registry_that_is_down_or_silent_is_away(serve, monkeypatch):
    with pytest.raises(RegistryAway, match="cannot be reached: Connection refused"):
        Registry(f"http://{HOST}:{free_port()}").to_json(value(1))
    monkeypatch.setattr(api, "TIMEOUT_SECONDS", 0.05)
    released = threading.Event()
    with pytest.raises(RegistryAway, match="does not answer within"):
        Registry(serve(lambda request: (released.wait(), (200, SCHEMA))[1])).to_json(value(1))
    released.set()


def test_a_redirect_is_not_followed(serve):
    asked = []
    elsewhere = serve(lambda request: (asked.append(request), (200, SCHEMA))[1])
    with pytest.raises(RegistryAway, match="redirects"):
        Registry(serve(lambda request: (307, b"", ("Location", elsewhere)))).to_json(value(1))
    assert asked == []


def test_a_real_registry_tells_an_unknown_id_from_a_wrong_path(registry, registry_url):
    registry.check()
    with pytest.raises(InputError, match="schema 987654, which the registry does not know"):
        registry.to_json(value(987654))
    for wrong in (registry_url + "/api", registry_url.partition("/apis")[0]):
        with pytest.raises(RegistryAway, match="no schema registry"):
            Registry(wrong).to_json(value(987654))


class Forgetful:
    """A registry that knows the ids in `known`, and notes those that it is asked for."""

    def __init__(self, subjects=("any",)):
        self.known, self.asked, self.subjects = set(), [], subjects

    def __call__(self, request):
        if request.path.startswith("/subjects"):
            return 200, self.subjects
        self.asked.append(int(request.path.partition("?")[0].rpartition("/")[2]))
        return (200, SCHEMA) if self.asked[-1] in self.known else UNKNOWN


def test_a_registry_that_lost_all_its_schemas_is_waited_for(serve):
    server = Forgetful(subjects=[])
    registry = Registry(serve(server))
    registry.check()
    for _ in range(2):
        with pytest.raises(RegistryAway, match="has no schemas at all"):
            registry.to_json(value(1))
    server.known.add(1)
    assert registry.to_json(value(1)) == b"{}"


def test_a_registry_that_lost_a_schema_that_it_gave_is_waited_for(serve):
    server = Forgetful()
    server.known.add(7)
    registry = Registry(serve(server))
    registry.to_json(value(7))
    server.known.clear()
    with pytest.raises(RegistryAway, match="lacks the schema 8, and has lost 7"):
        registry.to_json(value(8))
    assert registry.to_json(value(7)) == b"{}"


def test_a_registry_that_lags_is_asked_again(serve):
    answers = iter([UNKNOWN, (200, ["any"]), UNKNOWN, (200, SCHEMA)])
    assert Registry(serve(lambda request: next(answers))).to_json(value(1)) == b"{}"


def test_unknown_ids_cause_few_requests_and_no_wrong_refusal(serve, monkeypatch):
    monkeypatch.setattr(lookup, "MAX_MISSES", 4)
    monkeypatch.setattr(lookup, "MISS_SECONDS", 1000)
    server = Forgetful()
    registry = Registry(serve(server))
    for id in [1, 2, 3, 4] * 50 + list(range(2**30, 2**30 + 200)):
        with pytest.raises(InputError):
            registry.to_json(value(id))
    assert server.asked == [1, 1, 1, 2, 3, 4]
    server.known |= {1, 5}
    with pytest.raises(RegistryAway, match="is left alone"):
        registry.to_json(value(5))
    monkeypatch.setattr(lookup, "MISS_SECONDS", 0)
    assert registry.to_json(value(5)) == registry.to_json(value(1)) == b"{}"


def test_a_missing_reference_is_waited_for(serve):
    referring = SCHEMA | {"references": [{"name": "A", "subject": "a/b?c", "version": 2}]}
    asked = []

    def answer(request):
        asked.append(request.path.partition("?")[0])
        return (200, referring) if len(asked) == 1 else (404, {"error_code": 40402})

    with pytest.raises(RegistryAway, match="lacks version 2 of"):
        Registry(serve(answer)).to_json(value(1))
    assert asked == ["/schemas/ids/1", "/subjects/a%2Fb%3Fc/versions/2"]


@pytest.fixture
def secured(serve, registry_url, tmp_path):
    """The URL of a proxy that wants TLS, a client certificate and a login, and the files for it."""
    authority, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert(HOST).configure_cert(tls)
    authority.configure_trust(tls)
    tls.verify_mode = ssl.CERT_REQUIRED
    files = {name: tmp_path / f"{name}.pem" for name in ("ca", "cert", "key")}
    issued = authority.issue_cert("worker")
    authority.cert_pem.write_to_path(files["ca"])
    issued.cert_chain_pems[0].write_to_path(files["cert"])
    issued.private_key_pem.write_to_path(files["key"])
    login = "Basic " + base64.b64encode(f"ada:{PASSWORD}".encode()).decode()

    def answer(request):
        return forwarded(registry_url, request) if request.headers["Authorization"] == login else (401, b"")

    return serve(answer, tls), files


def test_tls_and_a_login_given_either_way_reach_the_registry(secured, registry_url):
    url, files = secured
    note = avro_writer(registry_url, "notes", record("Note", text="string"))({"text": "hello"})
    in_url = Registry(url.replace("//", "//ada:s3cret%2F%C3%B6@") + "/", **files)
    for registry in (in_url, Registry(url, user="ada", password=PASSWORD, **files)):
        assert registry.to_json(note) == b'{"text":"hello"}'
        assert registry.url == url


def test_each_fault_of_tls_or_login_is_named_without_the_password(secured):
    url, files = secured
    url = url.replace("//", "//ada:wrong-s3cret@")
    for registry, said in [
        (Registry(url, **files), "refuses the login"),
        (Registry(url, ca=files["ca"]), "--registry-cert"),
        (Registry(url, cert=files["cert"], key=files["key"]), "not trusted.*--registry-ca"),
        (Registry(url.replace(HOST, "localhost"), **files), "not trusted: Hostname mismatch"),
        (Registry(url.replace("https", "http")), "may want https"),
    ]:
        with pytest.raises(RegistryAway, match=said) as raised:
            registry.check()
        assert "s3cret" not in str(raised.value)


@pytest.mark.parametrize(
    ("url", "options", "said"),
    [
        ("localhost:8081", {}, "must be one URL"),
        ("file:///s3cret", {}, "must be one URL"),
        ("http://one:8081,http://two:8081", {}, "must be one URL"),
        ("https://ada:s3cret/x@localhost", {}, "%2F"),
        ("https://ada:12/s3cret@localhost", {}, "%2F"),
        ("https://ada@localhost", {}, "and a password"),
        ("https://localhost", {"password": "s3cret"}, "needs --registry-user"),
        ("http://localhost", {"ca": __file__}, "need an https:// URL"),
        ("https://localhost", {"ca": __file__}, "no readable PEM"),
        ("https://localhost", {"cert": __file__}, "must be PEM"),
        ("https://localhost", {"key": __file__}, "needs --registry-cert"),
    ],
)
def test_a_wrong_setting_is_refused_at_once(url, options, said):
    with pytest.raises(SettingsError, match=said) as raised:
        Registry(url, **options)
    assert "s3cret" not in str(raised.value)


WITHOUT_EXTRA = """
import sys
sys.modules.update(dict.fromkeys(["fastavro", "google", "grpc_tools"]))
import stream_nb.records.enrich
from stream_nb.errors import SettingsError
from stream_nb.records.outputs import ResultRecord, decode_record
from stream_nb.records.registry.registry import Registry
assert decode_record(b"\\0 no record", ResultRecord) is None
for use in (lambda: Registry("http://localhost"), lambda: decode_record(b"\\0\\0\\0\\0\\1\\2", ResultRecord)):
    try:
        use()
    except SettingsError as error:
        print(error)
"""


def test_without_the_extra_each_use_says_how_to_install_it():
    done = subprocess.run([sys.executable, "-c", WITHOUT_EXTRA], capture_output=True, text=True)
    assert done.stdout.count('pip install ".[registry]"') == 2, done.stderr
