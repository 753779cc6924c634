"""The HTTP API, and who may use it."""

import io
import socket
import tempfile
from contextlib import ExitStack

import numpy as np
import pytest
from PIL import Image
from station_scenes import block, finding, knowing_blocks

from benchmarks.rig import Http, encoded, eventually, plain
from edge_cl import BadArgument, EdgeCLError, Learner, StorageError
from edge_cl.station import Layout, web
from edge_cl.station.web import Server

TOKEN = "0123456789abcdef"
YELLOW = block("yellow")
PHOTO = encoded(plain((20, 200, 20)))


@pytest.fixture
def film(tiny, path):
    return finding(knowing_blocks(tiny, path))


@pytest.fixture
def serve(film):
    with ExitStack() as stack:
        yield lambda **options: Http(stack.enter_context(Server(film.station, "0", **options)).url)


def form(*files):
    head = b'--x\r\nContent-Disposition: form-data; name="image"; filename="a.jpg"\r\n\r\n'
    return b"".join(head + file + b"\r\n" for file in files) + b"--x--\r\n"


def test_posted_images_are_learned_and_named(serve, film, monkeypatch):
    http = serve()
    monkeypatch.setattr(tempfile, "TemporaryFile", None)  # Pictures stay in RAM.
    noise = np.random.default_rng(0).integers(0, 40, (3, 600, 600, 3), np.uint8)
    photos = [encoded(pixels + np.uint8([0, 180, 0]), ".png") for pixels in noise]
    multipart = {"Content_Type": "multipart/form-data; boundary=x"}
    assert http("POST", "learn?label=gr%C3%BCn", form(*photos), **multipart)["images"] == 3
    as_curl = {"Content_Type": "application/x-www-form-urlencoded"}
    assert http("POST", "learn?label=gr%C3%BCn", PHOTO, **as_curl)["images"] == 1
    assert (
        http("POST", "predict", PHOTO, **as_curl) == film.station.learner.predict(PHOTO).to_dict()
    )
    assert http("POST", "predict", form(photos[0]), **multipart)["label"] == "grün"


def test_classes_are_edited_and_downloaded(serve, path):
    http = serve()
    assert http("POST", "rename", {"label": "red", "to": "a/b?"})["labels"] == ["a/b?", "blue"]
    assert http("POST", "forget", {"label": "blue"})["labels"] == ["a/b?"]
    assert http("POST", "undo")["labels"] == ["a/b?", "blue"]
    assert http("GET", "model") == path.read_bytes()
    assert http("GET", "status")["memory"]["file_bytes"] == path.stat().st_size


def test_a_doubt_is_shown_and_corrected(serve, film):
    http = serve()
    film.show((YELLOW, 200, 200), frames=5)
    [doubt] = http("GET", "status")["doubts"]
    crop = Image.open(io.BytesIO(http("GET", f"doubts/{doubt['doubt']}.jpg")))
    assert crop.getpixel((70, 70)) == pytest.approx(YELLOW.getpixel((0, 0))[:3], abs=25)
    http("POST", f"doubts/{doubt['doubt']}", {"label": "yellow"})
    http("POST", f"doubts/{doubt['doubt']}", {"label": "yellow"}, 409)
    film.show((YELLOW, 200, 200), frames=5)
    assert [sight["label"] for sight in http("GET", "view")["sights"]] == ["yellow"]
    [event] = http("GET", "events")["events"]
    assert http("GET", f"events?after={event['number']}") == {"events": []}


def test_a_lesson_whose_teacher_falls_silent_is_saved_without_what_comes_later(serve, film, path):
    http = serve()
    number = http("POST", "lessons", {"label": "yellow", "seconds": 60})["lesson"]
    http("POST", "lessons", {"label": "other"}, 409)
    film.move(YELLOW, range(100, 300, 20))
    images = http("POST", f"lessons/{number}/extend", {"seconds": 0.01})["images"]
    eventually(lambda: http("GET", "status")["lesson"]["state"] == "learned")
    film.across(block("red"))
    assert http("POST", f"lessons/{number}/commit")["images"] == images > 0
    assert Learner.open(path).labels == ["red", "blue", "yellow"]


def test_a_lesson_that_cannot_be_saved_can_be_committed_again(serve, film, path):
    http = serve()
    number = http("POST", "lessons", {"label": "yellow", "seconds": 60})["lesson"]
    film.move(YELLOW, range(100, 300, 20))
    away = path.rename(path.with_name("away"))
    assert "model.ecl" in http("POST", f"lessons/{number}/commit", status=500)["error"]
    away.rename(path)
    assert http("POST", f"lessons/{number}/commit")["state"] == "learned"


def test_a_cancelled_lesson_changes_nothing(serve, film):
    http = serve()
    number = http("POST", "lessons", {"label": "yellow", "seconds": 60})["lesson"]
    film.move(YELLOW, range(100, 300, 20))
    http("DELETE", f"lessons/{number}")
    http("POST", f"lessons/{number}/commit", status=409)
    assert film.station.learner.labels == ["red", "blue"]


def test_a_layout_that_cannot_be_saved_is_not_used(serve, film):
    def refuse(layout):
        raise StorageError("the disk is full")

    assert "full" in serve(save_layout=refuse)("PUT", "layout", {"mode": "frame"}, 500)["error"]
    assert film.station.layout.mode == "find"
    saved = []
    serve(save_layout=saved.append)("PUT", "layout", {"regions": {"door": [0, 0, 1, 1]}})
    assert saved == [film.station.layout] == [Layout("regions", {"door": (0, 0, 1, 1)})]


def test_bad_requests_are_explained_and_change_nothing(serve, path):
    http, before = serve(), path.read_bytes()
    huge = io.BytesIO()
    Image.new("1", (5000, 5000)).save(huge, "PNG")
    for route, body, status, words in [
        ("predict", b"", 400, "post an image"),
        ("predict", b"not an image", 400, "cannot read"),
        ("predict", huge.getvalue(), 400, "25,000,000 pixels"),
        ("predict?region=door", PHOTO, 400, "no region"),
        ("learn", PHOTO, 400, "'label' is missing"),
        ("learn?label=a%0Ab", PHOTO, 400, "not printable"),
        ("forget", {"label": "green"}, 404, "green"),
        ("forget", {"label": 3}, 400, "string"),
        ("forget", ["red"], 400, "JSON object"),
        ("forget", b"label=red", 400, "as JSON"),
        ("rename", {"label": "red", "to": "blue"}, 409, "blue"),
        ("lessons", {"label": "a", "seconds": float("nan")}, 400, "seconds"),
        ("lessons", {"label": "a", "only": [7]}, 400, "none in view"),
        ("lessons/7/commit", None, 404, "lesson"),
    ]:
        assert words in http("POST", route, body, status)["error"]
    http("POST", "predict", None, 413, Content_Length=str(web.MAX_UPLOAD_BYTES + 1))
    assert path.read_bytes() == before


def every_call(film):
    api = web.Api(film.station, False, None)
    api.close()
    return [(method, route.replace("<int:number>", "1")) for method, route, _ in api.routes]


def test_read_only_refuses_every_change(serve, film):
    http = serve(read_only=True)
    for method, route in every_call(film):
        if method != "GET" and route != "predict":
            assert "read-only" in http(method, route, {"label": "red"}, 403)["error"]
    http("POST", "predict", PHOTO)


def test_a_token_guards_every_call(serve, film):
    http = serve(token=TOKEN)
    for method, route in every_call(film):
        http(method, route, status=401)
        http(method, route, status=401, Authorization=f"Bearer {TOKEN[:-1]}é")
    assert http("GET", "frame.jpg", Authorization=f"Bearer {TOKEN}").startswith(b"\xff\xd8")
    assert b"<html" in http("GET", "/")


def test_only_loopback_goes_without_a_token():
    assert web.parse_address("8080") == ("127.0.0.1", 8080)
    for host in ("127.0.0.1", "localhost", "::1"):
        web.Access(host, None)
    for host, token in (
        ("0.0.0.0", None),
        ("::", None),
        ("station.test", None),
        ("0.0.0.0", "1234"),
    ):
        with pytest.raises(BadArgument, match="EDGE_CL_TOKEN"):
            web.Access(host, token)


def test_other_sites_are_refused(serve):
    http = serve()
    http("GET", "status", Origin=http.url.rstrip("/"), Sec_Fetch_Site="same-origin")
    assert "frame-ancestors 'none'" in http.headers["Content-Security-Policy"]
    for headers in (
        {"Origin": "http://other.test"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Host": "other.test", "Origin": "http://other.test"},
        {"Host": "localhost.other.test"},
        {"Sec_Fetch_Site": "cross-site"},
    ):
        http("POST", "forget", {"label": "red"}, 403, **headers)
        http("GET", "frame.jpg", None, 403, **headers)
    named = serve(token=TOKEN, names=["Line3.test"])
    for host, status in (("line3.test:8080", 200), ("192.0.2.7:8080", 200), ("other.test", 403)):
        named("GET", "status", None, status, Host=host, Authorization=f"Bearer {TOKEN}")


def test_idle_clients_are_bounded_and_make_room(serve, monkeypatch):
    monkeypatch.setattr(web, "IDLE_S", 1)
    http = serve()
    with ExitStack() as stack:
        idle = [
            stack.enter_context(socket.create_connection(http.address))
            for _ in range(web.MAX_CLIENTS)
        ]
        http("GET", "status")
        idle[0].setblocking(False)
        assert idle[0].recv(1) == b""  # The answer came only once this one was dropped.


def test_a_port_that_is_taken_is_named(serve, film):
    with pytest.raises(EdgeCLError, match="--listen"):
        Server(film.station, str(serve().address[1]))
