"""`edge-cl station`."""

import argparse
import logging
import os
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..decision import DEFAULT_ACCEPT_RATE, FIND_ACCEPT_RATE
from ..errors import BadArgument, ReadOnly, Unsupported, requires_extra
from ..model.state import clean_label
from .common import Commands, Exit, add_model_command, show
from .predict import add_accept_rate
from .service import (
    add_served_options,
    add_size,
    add_source,
    open_camera,
    open_served,
    start_logging,
    stop_on_sigterm,
)

if TYPE_CHECKING:
    from ..station import Layout, Source, Station

log = logging.getLogger("edge_cl.station")

DEFAULT_LISTEN = "127.0.0.1:8080"
TEACH_S = 10.0


def register(commands: Commands) -> None:
    parser = add_model_command(commands, "station", station)
    add_source(parser, required=True)
    add_size(parser)
    where = parser.add_argument_group("where to look (kept for the next start)")
    mode = where.add_mutually_exclusive_group()
    mode.add_argument("--find", action="store_true", help="find things against the background")
    mode.add_argument(
        "--watch",
        nargs=5,
        action="append",
        metavar=("NAME", "LEFT", "TOP", "RIGHT", "BOTTOM"),
        help="a named region, in fractions of the frame; repeat for each",
    )
    mode.add_argument("--whole-frame", action="store_true", help="the default")
    lesson = parser.add_argument_group("teaching")
    lesson.add_argument("--teach", metavar="LABEL", help="learn from the source, then exit")
    lesson.add_argument("--in", dest="inside", metavar="NAME", help="the region to learn from")
    lesson.add_argument(
        "--seconds",
        metavar="S",
        type=float,
        help=f"how long (default: {TEACH_S:g} for a camera, all of a file)",
    )
    add_outputs(parser)
    add_accept_rate(parser, f"{DEFAULT_ACCEPT_RATE}, or {FIND_ACCEPT_RATE} with --find")
    parser.set_defaults(accept_rate=None)
    add_served_options(parser)


def add_outputs(parser: argparse.ArgumentParser) -> None:
    page = parser.add_argument_group("the page and its API (the token is $EDGE_CL_TOKEN)")
    page.add_argument(
        "--listen",
        metavar="[HOST:]PORT",
        help=f"or off (default: {DEFAULT_LISTEN} for a camera, off for a file)",
    )
    page.add_argument(
        "--server-name",
        metavar="NAME",
        action="append",
        default=[],
        help="another host name by which browsers reach this machine",
    )
    mqtt = parser.add_argument_group("MQTT (the password is $EDGE_CL_MQTT_PASSWORD)")
    mqtt.add_argument("--mqtt", metavar="URL", help="mqtt://[USER@]HOST:PORT/PREFIX, or mqtts://")
    mqtt.add_argument("--mqtt-ca", metavar="FILE", type=Path, help="certificates to trust for TLS")
    mqtt.add_argument(
        "--discovery",
        metavar="PREFIX",
        default="homeassistant",
        help="Home Assistant's discovery prefix, or off (default %(default)s)",
    )


def station(args: argparse.Namespace) -> int:
    """Watch a camera: print events, publish them, and serve a page to teach from.

    A camera is watched until the command is interrupted. A video file is processed to its end.
    """
    with requires_extra("station", Unsupported):
        from ..station import Layout, Station
        from ..station.layout import layout_file
    start_logging()
    _check_teaching(args)
    file = layout_file(args.model)
    saved = Layout.load(file)
    layout = _asked_layout(args, saved)
    if args.accept_rate is None:
        args.accept_rate = FIND_ACCEPT_RATE if layout.mode == "find" else DEFAULT_ACCEPT_RATE
    save = partial(Layout.save, path=file, allow_volatile=args.allow_volatile)
    with open_camera(args) as source, open_served(args) as learner:
        station = Station(learner, layout)

        def keep_layout() -> None:
            if layout != saved and not args.read_only:
                save(layout)

        if args.teach is None:
            operate(args, station, source, read_only=args.read_only, save=save, ready=keep_layout)
            return Exit.DONE
        seconds = args.seconds or (TEACH_S if source.live else None)
        if source.live:
            log.info("show %r to the camera for %g s, moving and turning it", args.teach, seconds)
        keep_layout()
        result = station.teach(source, args.teach, args.inside, seconds)
    done = "skipped" if result.repeated else "learned"
    lines = [f"{done} {result.label} (id {result.class_id}, {result.images} images)"]
    show(args, {"event": "lesson", **asdict(result)}, "\n  warning: ".join(lines + result.warnings))
    return Exit.DONE


def operate(
    args: argparse.Namespace,
    station: "Station",
    source: "Source",
    *,
    read_only: bool = False,
    save: Callable[["Layout"], None] | None = None,
    ready: Callable[[], None] = lambda: None,
) -> None:
    """Run with the outputs of `add_outputs`. `ready` is called once all of them have started."""
    listen = args.listen or (DEFAULT_LISTEN if source.live else "off")
    with ExitStack() as stack:
        stop = stack.enter_context(stop_on_sigterm())
        station.listeners.append(lambda event: show(args, event, _text(event)))
        if listen != "off":
            with requires_extra("station", Unsupported):
                from ..station.web import Server
            server = Server(
                station,
                listen,
                token=os.environ.get("EDGE_CL_TOKEN", "").strip() or None,
                names=args.server_name,
                read_only=read_only,
                save_layout=save,
            )
            log.info("the page is at %s", stack.enter_context(server).url)
        if args.mqtt is not None:
            with requires_extra("station", Unsupported):
                from ..station.mqtt import Publisher
            publisher = Publisher(
                station,
                args.mqtt,
                password=os.environ.get("EDGE_CL_MQTT_PASSWORD"),
                ca_file=args.mqtt_ca,
                discovery=None if args.discovery == "off" else args.discovery,
            )
            stack.enter_context(publisher)
        ready()
        regions = ", ".join(station.regions) or "no region yet"
        log.info("finding things" if station.layout.mode == "find" else f"watching: {regions}")
        if not station.learner.labels:
            log.info("the model has no classes yet, so every answer is 'none of these'")
        station.run(source, stop)


def _check_teaching(args: argparse.Namespace) -> None:
    if args.teach is None:
        if args.inside is not None or args.seconds is not None:
            raise BadArgument("--in and --seconds go with --teach")
        return
    clean_label(args.teach)
    if args.read_only:
        raise ReadOnly("--teach changes the model, and --read-only forbids that")
    if args.seconds is not None and not 0 < args.seconds <= 86_400:
        raise BadArgument(f"--seconds is above 0 and at most a day, not {args.seconds}")


def _asked_layout(args: argparse.Namespace, saved: "Layout") -> "Layout":
    from ..station.layout import named_regions

    if args.watch:
        regions = named_regions((name, box) for name, *box in args.watch)
        return replace(saved, mode="regions", regions=regions)
    if args.find or args.whole_frame:
        return replace(saved, mode="find" if args.find else "frame")
    return saved


def _text(event: dict[str, Any]) -> str:
    if event["event"] == "camera":
        return f"camera: {'back' if event['connected'] else 'lost'}"
    if event["event"] == "layout":
        return f"mode: {event['mode']}"
    subject = event["region"] if event["event"] == "state" else f"object {event['id']}"
    if event["label"] is not None:
        return f"{subject}: {event['label']} ({event['confidence']:.0%})"
    nearest = f" (nearest: {event['nearest']})" if event["nearest"] else ""
    return f"{subject}: none of these{nearest}"
