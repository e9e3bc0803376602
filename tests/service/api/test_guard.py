import pytest

from tests.support.data import alert

TOKEN = "s3cret-token"


def status(app, path, method="GET", **headers):
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    return app.client.request(
        method, path, headers=headers, json=alert(1) if method == "POST" else None
    ).status_code


def test_the_token_guards_every_route_but_health_and_metrics(make_app):
    app = make_app(token=TOKEN)
    paths = {
        *app.client.app.openapi()["paths"],
        "/",
        "/review",
        "/docs",
        "/openapi.json",
        "/static/app.js",
    }
    assert {path for path in paths if status(app, path) != 401} == {
        "/-/healthy",
        "/-/ready",
        "/metrics",
    }
    assert status(app, "/api/v1/events", "POST", authorization=f"Bearer {TOKEN}") == 200
    assert app.client.get("/", auth=("anyone", TOKEN)).status_code == 200
    for wrong in (f"Bearer {TOKEN}x", "Basic !!!", "Bearer", TOKEN):
        assert status(app, "/", authorization=wrong) == 401


def test_metrics_can_be_guarded_too(make_app):
    app = make_app(token=TOKEN, protect_metrics=True)
    assert (status(app, "/metrics"), status(app, "/metrics", authorization=f"bearer {TOKEN}")) == (
        401,
        200,
    )


@pytest.mark.parametrize("path", ["/api/v1/events", "/review", "/webhooks/monitor"])
@pytest.mark.parametrize(
    "headers",
    [
        {"origin": "https://other.example"},
        {"origin": "null"},
        {"origin": "http://localhost:3000"},
        {"sec_fetch_site": "same-site", "sec_fetch_mode": "navigate"},
        {"host": "rebound.example", "origin": "http://rebound.example"},
    ],
)
def test_another_origin_cannot_write(make_app, path, headers):
    app = make_app()
    assert (status(app, path, "POST", **headers), app.events()) == (403, [])


def test_another_origin_cannot_read_but_can_link(make_app):
    app = make_app(allowed_hosts=["scores.example"])
    assert status(app, "/api/v1/report", sec_fetch_site="cross-site", sec_fetch_mode="cors") == 403
    assert status(app, "/metrics", host="rebound.example") == 403
    assert status(app, "/review", sec_fetch_site="cross-site", sec_fetch_mode="navigate") == 200
    for host in ("scores.example", "alertscore:9877", "[::1]:9877", "nas.lan"):
        assert status(app, "/api/v1/events", "POST", host=host, origin=f"http://{host}") == 200


def test_a_body_past_the_limit_is_refused_whether_or_not_it_says_its_length(make_app):
    app = make_app(limits={"body_bytes": 1000})
    for body in (b" " * 1001, iter([b" " * 600] * 2)):
        assert app.client.post("/api/v1/events", content=body).status_code == 413


@pytest.mark.parametrize(
    "path", ["/api/v1/events", "/api/v2/alerts", "/webhooks/pagerduty", "/api/v1/replays"]
)
@pytest.mark.parametrize(
    "body", [b"[" * 100_000, b'{"a":' * 100_000, b"\xff", b"", b"9" * 9000], ids=range(5)
)
def test_deep_or_broken_json_gets_a_plain_refusal(make_app, path, body):
    assert make_app().client.post(path, content=body).status_code == 422


def test_listening_beyond_loopback_needs_a_token_or_the_flag(cli):
    assert "--allow-unauthenticated" in cli("serve", listen="0.0.0.0:0", status=2).err
