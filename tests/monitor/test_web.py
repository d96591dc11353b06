import base64
import json
from urllib.parse import urlsplit

import pytest
from prometheus_client.parser import text_string_to_metric_families

from stream_nb.errors import SettingsError, StreamNBError
from stream_nb.monitor.answers import MAX_BODY_BYTES
from stream_nb.monitor.guard import Guard
from stream_nb.monitor.prometheus import exposition
from stream_nb.monitor.web import WebServer, create_app
from tests.support.monitor import busy_board, fetch, lessons, mail

TOKEN = "a-token=of-some-length="
ROUTES = ["", "static/page.js", "api/state", "api/history", "api/queue", "api/users", "metrics", "health"]


def label_request(link):
    link.send([mail("one", "Hello", "hello")])
    (row,) = link.board.view().recent
    return json.dumps({"id": row.id, "digest": row.digest, "label": "spam"}).encode()


def test_every_route_answers_under_a_policy_that_allows_no_other_host(serve):
    url = serve()
    for route in ROUTES:
        status, _, headers = fetch(url + route)
        assert status == 200
        assert headers["Content-Security-Policy"].startswith("default-src 'none'; script-src 'self';")


def test_the_health_route_fails_with_the_cause(link):
    link.board.trouble = "Kafka is away"
    answer = create_app(link, link.desk, Guard("127.0.0.1")).test_client().get("/health")
    assert answer.status_code == 503
    assert answer.json == {"healthy": False, "problems": ["Kafka is away"], "warnings": [], "lag": None}


@pytest.mark.parametrize("host", ["other.example", "localhost.example:80", "192.0.2.1", "[bad"])
def test_a_foreign_host_header_is_refused(serve, host):
    url = serve()
    assert [fetch(url + route, Host=host)[0] for route in ROUTES] == [403] * len(ROUTES)


@pytest.mark.parametrize("host", ["localhost:9", "[::1]:9", "Monitor.Example:9"])
def test_loopback_and_allowed_names_are_served(serve, host):
    assert fetch(serve(names=["monitor.example"]), Host=host)[0] == 200


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Origin": "http://other.example"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec_Fetch_Site": "cross-site"}, 403),
        ({"Sec_Fetch_Site": "same-site"}, 403),
        ({"Content_Type": "text/plain"}, 415),
    ],
)
def test_a_cross_site_write_is_refused_and_teaches_nothing(link, serve, headers, status):
    url, request = serve(), label_request(link)
    assert fetch(url + "api/label", request, **{"Content_Type": "application/json", **headers})[0] == status
    _, text, _ = fetch(url + "api/label", request, Content_Type="application/json", Origin=url.rstrip("/"))
    assert json.loads(text)["outcome"] == "learned"


def test_a_token_is_needed_on_every_route_as_a_bearer_or_a_password(serve):
    url = serve(token=TOKEN)
    basic = base64.b64encode(f"anyone:{TOKEN}".encode()).decode()
    for route in ROUTES:
        status, _, headers = fetch(url + route)
        assert (status, headers["WWW-Authenticate"][:5]) == (401, "Basic")
        for wrong in ("Bearer wrong", "Bearer é", "Basic !", "Digest a=b"):
            assert fetch(url + route, Authorization=wrong)[0] == 401
        assert fetch(url + route, Authorization=f"Bearer {TOKEN}")[0] == 200
        assert fetch(url + route, Authorization=f"Basic {basic}")[0] == 200


@pytest.mark.parametrize("address", ["0.0.0.0", "::", "192.0.2.1"])
def test_any_address_but_loopback_needs_a_token(address):
    with pytest.raises(SettingsError, match="needs a token"):
        Guard(address)


def test_on_the_network_an_address_is_served_and_an_unknown_name_is_not(link):
    client = create_app(link, link.desk, Guard("0.0.0.0", TOKEN)).test_client()
    for host, status in [("192.0.2.1:8080", 200), ("other.example", 403)]:
        assert client.get("/health", headers={"Host": host}, auth=("", TOKEN)).status_code == status


def test_a_short_token_and_a_taken_port_each_get_their_message(serve):
    with pytest.raises(SettingsError, match="at least 16"):
        WebServer("127.0.0.1", 0, "short")
    with pytest.raises(StreamNBError, match="already in use"):
        WebServer("127.0.0.1", urlsplit(serve()).port)


@pytest.mark.parametrize("body", [b"", b"\xff", b'{"id": "a"}', b'{"id": 1, "digest": "", "label": ""}'])
def test_a_malformed_label_is_refused(serve, body):
    assert fetch(serve() + "api/label", body, Content_Type="application/json")[0] == 400


@pytest.mark.parametrize(
    ("pasted", "status", "words"),
    [
        (b"Subject: Winner\n\nclaim your prize", 200, '"label":"spam"'),
        (b"claim your lottery prize", 200, '"label":"spam"'),
        (b'{"text": "the budget meeting"}', 200, '"label":"ham"'),
        (b" \n", 400, "empty"),
        (b'{"text": ', 400, "JSON"),
        (b"x" * (MAX_BODY_BYTES + 1), 413, "4 MiB"),
    ],
    ids=["mail", "bare-text", "json", "empty", "bad-json", "too-large"],
)
def test_a_pasted_message_gets_a_verdict_or_the_cause(link, serve, pasted, status, words):
    link.send(list(lessons()))
    answer = fetch(serve() + "api/classify", pasted, Content_Type="application/octet-stream")
    assert answer[0] == status
    assert words in answer[1]


def test_prometheus_text_carries_the_figures_and_any_class_name():
    odd = 'a"b\\c\nd'
    families = text_string_to_metric_families(exposition(busy_board([odd, "ham"]).view()).decode())
    values = {(one.name, *one.labels.values()): one.value for family in families for one in family.samples}
    assert values["stream_nb_predictions_total",] == 25
    assert values["stream_nb_accuracy_ratio", "recent"] == 0.75
    assert values["stream_nb_confusion", "ham", odd, "overall"] == 1
    assert values["stream_nb_worker_latency_seconds", "p99", "a"] == 0.03
