"""Frames and requests, without a line."""

import logging
import os
import random
import zlib
from collections import Counter
from contextlib import suppress
from pathlib import Path

import pytest
from helpers import cluster, pictures, probes, taught
from hypothesis import given
from hypothesis import strategies as st

from edge_cl import EdgeCLError, Learner, errors
from edge_cl.firmware_bridge import answers, c_client, protocol
from edge_cl.firmware_bridge.frames import FrameParser, encode_frame
from edge_cl.firmware_bridge.protocol import MAX_FRAME_BYTES, Command, Reader, Status
from edge_cl.firmware_bridge.service import Service, Settings
from edge_cl.firmware_bridge.sessions import Responder
from edge_cl.model.file_format import encode

ROUNDS = int(os.environ.get("EDGE_CL_FUZZ_ROUNDS", 5000))
PAGE = (Path(__file__).parents[2] / "docs/protocol.md").read_text()


class Peer:
    """Speaks to a responder in bare requests."""

    def __init__(self, learner):
        self.responder = Responder(Service(learner, Settings(None, False, 300, 2**16, 2**20)))
        self.session = self.sequence = 0
        self.greet()

    def greet(self):
        answer = self.ask(Command.HELLO, protocol.GREETING.pack(1, MAX_FRAME_BYTES))[1]
        self.session = answers.read_info(Reader(answer)).session

    def frame(self, command, payload=b""):
        self.sequence = (self.sequence + 1) % 2**16
        return protocol.REQUEST.pack(command, self.session, self.sequence) + payload

    def ask(self, command, payload=b""):
        return self.send(self.frame(command, payload))

    def send(self, frame):
        reply = self.responder.respond(frame)
        return reply and (Status(reply[0] & 0x7F), reply[protocol.REPLY.size :])

    def picture(self, data, code=protocol.Format.FLOAT32, width=0, height=0):
        self.ask(Command.IMAGE, protocol.CHUNK.pack(len(data), 0, 0) + data)
        return protocol.PICTURE.pack(code, width, height, len(data))

    def begin(self, label=b"new\0"):
        return self.ask(Command.BEGIN, protocol.BEGIN.pack(protocol.NONE, 2, 0) + label)[1]


def mutated(rng, data):
    data = bytearray(data)
    for _ in range(rng.choice([0, 1, 1, 2, 5])):
        at = rng.randint(0, len(data))
        new = rng.choice([rng.randbytes(1), rng.randbytes(4), b"", b"\0", b"\xff" * 4])
        data[at : at + rng.choice([len(new), len(new), 0, 1, 99])] = new
    return bytes(data)


runs = st.sampled_from([b"\0", b"\1", b"a" * 253, b"a" * 254, b"a" * 255]) | st.binary(min_size=1)


@given(st.lists(runs, min_size=7, max_size=12).map(b"".join), st.binary(), st.integers(1, 300))
def test_a_frame_is_found_after_noise_however_the_bytes_are_split(body, noise, step):
    stream, parser = noise + encode_frame(body), FrameParser()
    found = [f for at in range(0, len(stream), step) for f in parser.feed(stream[at : at + step])]
    assert found == [body]


def test_the_documented_frame():
    frame = encode_frame(bytes.fromhex("01 78563412 0100 01 8000"))
    assert frame.hex(" ") in PAGE
    assert zlib.crc32(b"123456789") == 0xCBF43926 and "0xCBF43926" in PAGE


@pytest.mark.parametrize("buffer_bytes", [40, 63, 255, 256, 257, 258, 512, 1000])
def test_no_reply_is_longer_than_the_clients_buffer(buffer_bytes):
    peer = Peer(taught())
    greeting = protocol.GREETING.pack(1, MAX_FRAME_BYTES) + protocol.U16.pack(buffer_bytes)
    replies = [peer.responder.respond(peer.frame(Command.HELLO, greeting))]
    (peer.session,) = protocol.U32.unpack_from(replies[0], protocol.REPLY.size + 4)
    for request in ([Command.REPORT], [Command.MORE, protocol.MORE.pack(30, 9999)]):
        replies.append(peer.responder.respond(peer.frame(*request)))
    sizes = [len(encode_frame(reply)) for reply in replies]
    assert min(buffer_bytes, 500) - 4 <= max(sizes) <= buffer_bytes


def test_frames_are_bounded():
    parser = FrameParser()
    for fill in (b"a", b"\0"):
        largest = fill * (MAX_FRAME_BYTES - 4)
        assert parser.feed(encode_frame(largest) + encode_frame(largest + fill)) == [largest]
    assert parser.feed(encode_frame(b"\xff" * 4)) == []
    for _ in range(100):
        assert parser.feed(b"x" * 10_000) == []
    assert len(parser._pending) < MAX_FRAME_BYTES * 1.01


def test_fuzzed_streams_yield_only_frames_that_were_sent():
    rng, parser, found = random.Random(0), FrameParser(), 0
    for _ in range(4 * ROUNDS):
        body = bytes(rng.choices([0, 1, 255, rng.randrange(256)], k=rng.randint(7, 600)))
        frames = parser.feed(mutated(rng, encode_frame(body)) + b"\0")
        assert frames in ([], [body])
        found += len(frames)
    assert ROUNDS / 2 < found < 2 * ROUNDS


@pytest.mark.parametrize("images", [False, True])
def test_fuzzed_requests_get_clear_answers(images, tiny, caplog):
    rng, seen = random.Random(0), Counter()
    learner = Learner.create(None, tiny, max_classes=3) if images else taught(max_classes=4)
    samples = pictures(0, 4)[:, ::6, ::8] if images else probes()
    shape = (protocol.Format.RGB888, 8, 8) if images else ()
    peer, model = Peer(learner), encode(learner.snapshot())
    ticket, name = peer.begin(), int.from_bytes(model[-4:], "little")

    def picture():
        return peer.picture(mutated(rng, rng.choice(samples).tobytes()), *shape)

    def find():
        return peer.ask(Command.FIND, protocol.pack_text(rng.choice(["new", *learner.labels])))[1]

    payloads = {
        Command.MORE: lambda: protocol.MORE.pack(1, 100),
        Command.IMAGE: lambda: protocol.CHUNK.pack(10, 0, 0) + bytes(10),
        Command.BEGIN: lambda: protocol.BEGIN.pack(protocol.NONE, 2, 0) + b"new\0",
        Command.ADD: lambda: ticket + picture(),
        Command.ADVICE: lambda: ticket,
        Command.COMMIT: lambda: ticket,
        Command.ABORT: lambda: ticket,
        Command.PREDICT: lambda: picture() + rng.choice([b"\5\0", b"\1\0new\0"]),
        Command.LIST: lambda: bytes(2),
        Command.FIND: lambda: b"new\0",
        Command.FORGET: find,
        Command.RENAME: lambda: find() + b"other\0",
        Command.REPORT: lambda: b"",
        Command.DOWNLOAD: lambda: bytes(4),
        Command.UPLOAD: lambda: protocol.CHUNK.pack(len(model), name, 0) + model,
        Command.INSTALL: lambda: (
            peer.ask(Command.DOWNLOAD, bytes(4))[1][:8] + protocol.FILE.pack(len(model), name)
        ),
        99: lambda: b"",
    }
    for command in rng.choices([*payloads, *[Command.ADD] * 4], k=ROUNDS):
        payload = mutated(rng, payloads[command]())
        if command == Command.BEGIN:  # Any number of steps is legal, and many take long.
            payload = payload[:4] + b"\2\0\0\0"[: len(payload[4:8])] + payload[8:]
        status, answer = peer.ask(command, payload)
        assert status != Status.FAILED, (command, payload, answer)
        assert status == Status.OK or answer.decode()
        seen[command] += status == Status.OK
        if command in (Command.BEGIN, Command.ADD) and status == Status.OK:
            ticket = answer
    assert [command for command in payloads if not seen[command]] == [99]
    assert not [record for record in caplog.records if record.levelno >= logging.ERROR]


def test_fuzzed_answers_raise_only_edge_cl_errors():
    rng, learner, refused = random.Random(0), taught(), 0
    samples = [
        (answers.read_prediction, answers.pack_prediction(learner.predict(probes()[0]), 3)),
        (answers.read_lesson, answers.pack_lesson(learner.learn_class(cluster(5, 2), "x"))),
        (answers.read_classes, answers.pack_classes(learner.snapshot(), 0)),
        (answers.read_report, answers.pack_report(learner.memory_report())),
        (answers.read_info, answers.pack_info(learner.snapshot(), 1, protocol.Feature(0), 1)),
    ]
    for read, answer in rng.choices(samples, k=ROUNDS):
        refused += 1
        with suppress(EdgeCLError):
            read(Reader(mutated(rng, answer)))
            refused -= 1
    assert 0 < refused < ROUNDS


def test_a_repeated_request_runs_once_and_a_late_one_never():
    peer = Peer(taught())
    for sequence in (30_000, 60_000, 2**16 - 5):  # up to where the numbers wrap around
        peer.sequence = sequence
        assert peer.ask(Command.LIST, bytes(2))[0] == Status.OK
    add = peer.frame(Command.ADD, peer.begin() + peer.picture(probes()[0].tobytes()))
    status, ticket = first = peer.send(add)
    assert status == Status.OK and peer.send(add) == first
    assert peer.ask(Command.ADVICE, ticket)[0] == Status.OK
    assert peer.send(add) is None
    assert answers.read_lesson(Reader(peer.ask(Command.COMMIT, ticket)[1])).images == 1


def test_a_request_of_an_earlier_server_does_not_run():
    learner = taught()
    old = Peer(learner)
    forget = old.frame(Command.FORGET, old.ask(Command.FIND, b"c0\0")[1])
    assert Peer(learner).send(forget)[0] == Status.NO_SESSION
    assert "c0" in learner.labels


def test_the_handshake_refuses_what_it_cannot_serve():
    peer = Peer(taught())
    status, message = peer.ask(Command.HELLO, protocol.GREETING.pack(2, 128))
    assert status == Status.WRONG_VERSION and b"protocol 1" in message
    assert peer.ask(Command.HELLO, protocol.GREETING.pack(1, 127))[0] == Status.BAD_FRAME
    assert peer.ask(Command.REPORT)[0] == Status.NO_SESSION


def test_every_error_that_a_server_can_raise_has_a_code():
    local_only = {errors.EdgeCLError, errors.Closed}
    classes = (kind for kind in vars(errors).values() if isinstance(kind, type))
    kinds = {kind for kind in classes if issubclass(kind, Exception)} - local_only
    for kind in kinds:
        arrived = protocol.error_of(protocol.status_of(kind()), "")
        assert type(arrived) is not EdgeCLError and issubclass(kind, type(arrived))


def test_the_header_and_the_page_have_the_numbers_of_protocol_py():
    header = (c_client.FOLDER / "edge_cl.h").read_text()
    assert header == c_client.with_current_numbers(header)
    assert header == c_client.with_current_numbers(header.replace("_OK = 0", "_OK = 9"))
    for member in (*Command, *Status, *protocol.Format):
        assert f"| {member.value} | `{member.name}` |" in PAGE
