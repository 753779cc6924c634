"""`Client` against `serve` over ptys."""

import io
import sys
import threading
import time

import numpy as np
import pytest
from bridge_helpers import in_full
from helpers import cluster, picture_folders, pictures, probes, taught
from PIL import Image

from edge_cl import (
    BadArgument,
    BadImage,
    BudgetExceeded,
    Closed,
    Conflict,
    Learner,
    NoClasses,
    ReadOnly,
    UnknownLabel,
    Unsupported,
)
from edge_cl.firmware_bridge import (
    CAMERA,
    Client,
    Format,
    LessonLost,
    LinkError,
    WireImage,
    command_camera,
    serve,
)
from edge_cl.firmware_bridge.protocol import Command
from edge_cl.model.file_format import encode


def seeing(extractor, path=None, **settings):
    learner = Learner.create(path, extractor, **settings)
    for kind in range(3):
        learner.learn_class(pictures(kind, 5), f"c{kind}")
    return learner


def encoded(pixels, format, **options):
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, format, **options)
    return file.getvalue()


def test_predict_each_goes_on_after_an_unreadable_image(bench, tiny, path):
    local = seeing(tiny, path, accept_rate=1)
    for side in (local, bench.serve(path).client()):
        first, error, last = side.predict_each([pictures(0, 1)[0], b"torn", pictures(2, 1)[0]])
        assert (first.nearest, type(error), last.nearest) == ("c0", BadImage, "c2")


def test_a_model_taught_over_the_line_is_the_one_taught_locally(bench, tiny, path, tmp_path):
    Learner.create(path, tiny)
    client, local = bench.serve(path).client(), Learner.create(None, tiny)
    folder = picture_folders(tmp_path / "train", ["a"]) / "a"
    for images, label in ((folder, "écrou"), (pictures(1, 4), None), (folder, "écrou")):
        assert client.learn_class(images, label) == local.learn_class(images, label)
    for side in (client, local):
        side.learn_class(iter(pictures(2, 3)), "third", class_id=40, steps=3)
        side.rename("écrou", "nut")
        side.forget("class-1")
    assert path.read_bytes() == encode(local.snapshot())
    assert client.class_ids == {"nut": 0, "third": 40}
    assert client.hello().revision == local.snapshot().revision


def test_every_kind_of_image_gets_the_local_answer(bench, tiny, tmp_path):
    learner = seeing(tiny, region=(0.1, 0, 0.9, 0.8))
    client = bench.serve(learner).client()
    pixels = pictures(1, 1, seed=5)[0] + np.random.default_rng(0).integers(0, 9, (48, 64, 3), "u1")
    exif = Image.Exif()
    exif[0x112] = 6
    (file := tmp_path / "turned.jpg").write_bytes(encoded(pixels, "JPEG", exif=exif))
    images = [
        *(pixels, pixels[..., 0], pixels / 255, pixels.transpose(2, 0, 1)),
        *(pixels[..., 0].astype(np.uint16) * 257, np.dstack([pixels, pixels[..., 0]])),
        *(Image.fromarray(pixels).convert(mode) for mode in ("RGB", "L", "P", "CMYK")),
        *(file, str(file), encoded(pixels, "PNG"), bytearray(encoded(pixels, "BMP"))),
        pictures(9, 1)[0],
    ]
    with Image.open(file) as opened:
        for image in [*images, opened]:
            assert in_full(client.predict(image)) == in_full(learner.predict(image))
    among = ["c2", "c0"]
    assert client.predict_many(images, among) == learner.predict_many(images, among)
    assert client.predict(pixels, top=2).top(5) == learner.predict(pixels).top(2)
    assert client.region == learner.region


def test_raw_pixels_and_channel_order(bench, tiny, path):
    local = seeing(tiny, path)
    served = Learner.open(path, color_order="bgr")  # which must touch only its own camera
    client = bench.serve(served).client(color_order="bgr")
    pixels = np.array([[[255, 0, 0], [0, 255, 0]], [[0, 0, 255], [255, 255, 0]]], np.uint8)
    words = np.array([0xF800, 0x07E0, 0x001F, 0xFFE0])
    for image in (
        WireImage(Format.RGB888, pixels.tobytes(), 2, 2),
        WireImage(Format.RGB565_LE, words.astype("<u2").tobytes(), 2, 2),
        WireImage(Format.RGB565_BE, words.astype(">u2").tobytes(), 2, 2),
        pixels[..., ::-1],
    ):
        assert client.predict(image) == local.predict(pixels)
    grey = np.arange(6, dtype=np.uint8).reshape(2, 3) * 40
    assert client.predict(WireImage(Format.GREY, grey.tobytes(), 3, 2)) == local.predict(grey)
    with pytest.raises(BadImage, match="3x2 pixels of RGB888 take 18 bytes, and 6 came"):
        client.predict(WireImage(Format.RGB888, grey.tobytes(), 3, 2))


def test_answers_longer_than_a_frame(bench):
    learner = taught(classes=0)
    for kind in range(40):
        learner.learn_class(cluster(kind, 3), f"{kind}".ljust(64, "x"), steps=0)
    client = bench.serve(learner).client(baud=9600)
    assert client.labels == learner.labels
    assert in_full(client.predict(probes()[0])) == in_full(learner.predict(probes()[0]))
    remote, local = client.memory_report(), learner.memory_report()
    assert (remote.classes, remote.plan) == (local.classes, local.plan)
    assert remote.to_dict().keys() == local.to_dict().keys()
    assert remote.summary() == local.summary()


def test_errors_are_the_learners(bench):
    learner = taught(classes=0, max_classes=2)
    client = bench.serve(learner).client()
    with pytest.raises(NoClasses):
        client.predict(probes()[0])
    for kind in range(2):
        client.learn_class(cluster(kind, 3), f"c{kind}")
    before = learner.snapshot()
    for kind, act in [
        (BudgetExceeded, lambda side: side.learn_class(cluster(2, 3), "c2")),
        (Conflict, lambda side: side.learn_class(cluster(2, 3), "c0", if_exists="error")),
        (Conflict, lambda side: side.rename("c0", "c1")),
        (UnknownLabel, lambda side: side.forget("../../etc")),
        (UnknownLabel, lambda side: side.predict(probes()[0], ["c0", "c7"])),
        (BadArgument, lambda side: side.predict(probes()[0], [])),
        (BadArgument, lambda side: side.rename("c0", "\x1b[2J")),
        (BadImage, lambda side: side.learn_class([], "c0")),
        (BadImage, lambda side: side.learn_class([probes()[0], probes()[0] * np.nan], "c0")),
        (BadImage, lambda side: side.predict([1.0, 2.0])),
    ]:
        with pytest.raises(kind) as remote:
            act(client)
        with pytest.raises(kind) as local:
            act(learner)
        assert str(remote.value) == str(local.value)
    assert learner.snapshot() is before


def test_bad_files_are_named_and_bytes_are_never_a_path(bench, tiny, tmp_path):
    client = bench.serve(seeing(tiny)).client()
    (good := tmp_path / "good.png").write_bytes(encoded(pictures(0, 1)[0], "PNG"))
    (bad := tmp_path / "bad.png").write_bytes(good.read_bytes()[:60])
    for file in (bad, tmp_path / "missing.png"):
        with pytest.raises(BadImage, match=file.name):
            client.learn_class([good, file], "new")
        with pytest.raises(BadImage, match=file.name):
            client.predict(file)
    for data in (bytes(good), b""):
        with pytest.raises(BadImage, match="damaged"):
            client.predict(data)
    assert "new" not in client.labels


def test_limits_are_refused_before_the_bytes_are_sent(bench, tiny):
    client = bench.serve(seeing(tiny), max_image="100kB").client()
    requests = bench.requests()
    with pytest.raises(BadImage, match="limit is 100,000"):
        client.predict(bytes(100_001))
    assert not requests
    with pytest.raises(BadImage, match="25,000,000 pixels"):
        client.predict(encoded(np.zeros((5000, 5000), bool), "PNG"))


def test_read_only(bench, path, tmp_path):
    learner = taught(path)
    taught(tmp_path / "other.ecl", classes=1)
    before = path.read_bytes()
    client = bench.serve(learner, read_only=True).client()
    for change in (
        lambda: client.learn_class(cluster(4, 3), "new"),
        lambda: client.forget("c0"),
        lambda: client.rename("c0", "new"),
        lambda: client.upload(tmp_path / "other.ecl"),
    ):
        with pytest.raises(ReadOnly):
            change()
    assert client.predict(probes()[0]).nearest == "c0"
    assert path.read_bytes() == before


def test_a_lesson_frame_by_frame(bench):
    learner = taught()
    client = bench.serve(learner).client()
    with client.lesson("new") as lesson, learner.lesson("local") as local:
        for vector in cluster(5, 2):
            lesson.add(vector)
            local.add(vector)
        with pytest.raises(BadImage):
            lesson.add(WireImage(Format.FLOAT32, b"12345"))
        assert client.predict(probes()[0]).nearest == "c0"
        assert lesson.images == 2 and lesson.warnings == local.warnings != []
        local.abort()
    assert (lesson.result.label, lesson.result.images) == ("new", 2)
    with pytest.raises(Closed):
        lesson.add(probes()[0])

    first, second = client.lesson("first"), client.lesson("second")
    with pytest.raises(LessonLost):
        first.add(probes()[0])
    first.abort()
    second.add(probes()[0])
    second.abort()
    assert learner.labels == ["c0", "c1", "c2", "new"]


def test_an_abandoned_lesson_expires(bench, path):
    taught(path)
    before = path.read_bytes()
    client = bench.serve(path, lesson_timeout_s=0.5).client()
    lesson = client.lesson("new")
    lesson.add(probes()[0])
    until = time.monotonic() + 0.6
    while time.monotonic() < until:  # Other work does not keep it alive.
        client.predict(probes()[0])
    with pytest.raises(LessonLost):
        lesson.commit()
    assert path.read_bytes() == before


def test_the_servers_camera(bench, tiny):
    learner, frames = seeing(tiny), iter([*pictures(7, 5), pictures(1, 5)[0]])
    client = bench.serve(learner, capture=lambda: next(frames)).client()
    assert client.learn_class([CAMERA] * 5, "new").images == 5
    assert client.predict(CAMERA) == learner.predict(pictures(1, 5)[0])
    assert learner.predict(pictures(7, 1)[0]).nearest == "new"
    with pytest.raises(BadImage, match="camera failed"):
        client.predict(CAMERA)
    bench.stop()
    bench.serve(learner)
    with pytest.raises(Unsupported, match="no camera"):
        client.predict(CAMERA)


def test_a_camera_command():
    assert command_camera("printf 'a b'")() == b"a b"
    with pytest.raises(BadImage, match="status 1: lens cap"):
        command_camera(f"{sys.executable} -c 'exit(\"lens cap\")'")()
    for command in ("", "no-such-camera -o -", "'"):
        with pytest.raises(BadArgument):
            command_camera(command)


def test_slow_work_answers_busy(bench):
    def capture():
        time.sleep(2)
        return probes()[0]

    client = bench.serve(taught(), capture=capture).client(timeout_s=1)
    assert client.predict(CAMERA).nearest == "c0"
    client.close()
    with pytest.raises(LinkError, match="still busy"), bench.client(busy_timeout_s=0.3) as hasty:
        hasty.predict(CAMERA)
    assert bench.client(timeout_s=1).labels  # Its greeting waits for that work to end.


def test_changes_by_another_process_are_served(bench, path):
    taught(path)
    client = bench.serve(path).client()
    Learner.open(path).learn_class(cluster(5, 9), "new")
    assert client.predict(cluster(5, 1)[0]).nearest == "new"


def test_boot_noise_and_a_port_that_vanishes(bench):
    noise = iter([b"U-Boot 2024.01\r\n\0\xff\xfe" * 99])
    bench.line.to_server = lambda data: next(noise, b"") + data
    client = bench.serve(taught()).client()
    lesson = client.lesson("new")
    lesson.add(cluster(5, 1)[0])
    bench.line.unplug()
    (timer := threading.Timer(0.3, bench.line.plug_in)).start()
    assert lesson.commit().images == 1
    timer.join()


def test_chunks_shrink_until_they_pass(bench, tiny):
    learner, pixels = seeing(tiny), pictures(0, 1)[0]
    client = bench.serve(learner).client(retry_s=0.02)
    bench.line.to_server = lambda data: data[:500]
    image = WireImage(Format.RGB888, pixels.tobytes(), 64, 48)
    assert client.predict(image) == learner.predict(pixels)


def test_a_line_with_no_server(bench, tmp_path):
    for url in (bench.line.client_port, "loop://"):  # A loop echoes each request.
        with pytest.raises(LinkError, match="no answer"):
            Client(url, timeout_s=0.1, retry_s=0.05)
    for start in (Client, lambda url: serve(taught(), url)):
        with pytest.raises(LinkError, match="No such file"):
            start(tmp_path / "ttyUSB9")
        with pytest.raises(BadArgument, match="not known"):
            start("pigeon://")
    client = bench.serve(taught()).client()
    with pytest.raises(LinkError, match="another program"):
        bench.client()
    client.close()
    with pytest.raises(Closed):
        client.forget("c0")


def test_a_lesson_is_sent_again_after_a_restart(bench, path):
    taught(path)
    client, local = bench.serve(path).client(), taught()
    requests = bench.requests()
    restart = lambda images: images == 3 and bench.restart()  # noqa: E731
    client.learn_class(iter(cluster(5, 6)), progress=restart)
    local.learn_class(cluster(5, 6))
    assert path.read_bytes() == encode(local.snapshot())
    assert len({frame for frame in requests if frame[0] == Command.BEGIN}) == 2


def test_camera_frames_are_not_taken_again_after_a_restart(bench):
    client = bench.serve(taught(), capture=lambda: probes()[0]).client()
    with pytest.raises(LessonLost):
        client.learn_class([CAMERA] * 3, "new", progress=lambda _: bench.restart())
    assert "new" not in client.labels


CHANGES = {
    "unlabelled": lambda side: side.learn_class(cluster(5, 4)).class_id,
    "add": lambda side: side.learn_class(cluster(0, 4, seed=1), "c0").class_id,
    "replace": lambda side: side.learn_class(cluster(0, 20, 1), "c0", if_exists="replace").images,
    "forget": lambda side: side.forget("c0"),
    "rename": lambda side: side.rename("c0", "new"),
}


@pytest.mark.parametrize("name", CHANGES)
def test_a_change_whose_reply_died_with_the_server_is_not_made_again(bench, path, name):
    def meanwhile(learner):  # After this, a second run of any of the changes would show.
        learner.learn_class(cluster(6, 4), "c1" if name == "replace" else "c0")

    local = taught()
    taught(path)
    client, before = bench.serve(path).client(), path.read_bytes()
    bench.restart_instead_of_reply(
        lambda: path.read_bytes() != before, lambda: meanwhile(Learner.open(path))
    )
    assert CHANGES[name](client) == CHANGES[name](local)
    meanwhile(local)
    assert path.read_bytes() == encode(local.snapshot())


def test_an_unsaved_lesson_is_not_taken_for_an_earlier_one_with_the_same_images(bench, path):
    learner, images = taught(path), cluster(0, 4, seed=1)
    learner.learn_class(images, "c0")
    client = bench.serve(path).client()
    for label, if_exists in (("c0", "replace"), ("c1", "add"), (None, "add")):
        lesson = client.lesson(label, if_exists=if_exists)
        for vector in images:
            lesson.add(vector)
        bench.restart()
        with pytest.raises(LessonLost):
            lesson.commit()
