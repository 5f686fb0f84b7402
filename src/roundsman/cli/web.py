"""The `roundsman web` command."""

import contextlib
import re
import secrets
import socket
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from roundsman.cli.console import JsonOption, print_result
from roundsman.cli.options import load_scenario_config
from roundsman.cli.speed import VehicleSettingsOption, load_speed_settings
from roundsman.core.blas import limit_blas_threads
from roundsman.core.process import SHORT_SWITCH_INTERVAL, use_short_switch_interval
from roundsman.errors import InputError

if TYPE_CHECKING:
    from roundsman.inventory.sim.config import ScenarioConfig
    from roundsman.web.track_service import TrackService

BUILTIN_STORES = ("paper-simple", "paper-complex", "retail", "warehouse")
TOKEN_PATTERN = re.compile(r"[\w-]{12,}", re.ASCII)
SIMULATOR_SWITCH_INTERVAL = 0.001  # s for which a busy thread may delay another client's control loop

HostOption = Annotated[str, Option(help="0.0.0.0 accepts other devices that have the token.")]
TokenOption = Annotated[
    str | None, Option(envvar="ROUNDSMAN_TOKEN", help="Default: a new one, if --host is not loopback.")
]


def web(
    track: Annotated[
        str | None,
        Argument(help="A TOML or CSV file to offer, or the real vehicle's track.", show_default=False),
    ] = None,
    port: Annotated[int, Option(min=0, max=65535, help="0 selects a free port.")] = 8000,
    url: Annotated[
        str | None,
        Option("--vehicle", help="A real vehicle to offer: a serial device or the address it prints."),
    ] = None,
    store: Annotated[str | None, Option(help="A ROS map's YAML file to offer for teaching.")] = None,
    timed_lap_count: Annotated[int, Option("--laps", min=1, max=1000, help="Timed laps in a session.")] = 10,
    out: Annotated[Path, Option(help="The directory for laps and demonstrations.")] = Path("runs/web"),
    settings_path: VehicleSettingsOption = None,
    host: HostOption = "127.0.0.1",
    token: TokenOption = None,
    as_json: JsonOption = False,
) -> None:
    """Serve the page on which people race the learner, and teach the inventory robot."""
    from roundsman.web.app import create_app, serve_app
    from roundsman.web.app_state import AppState
    from roundsman.web.listener import create_listener

    token = select_token(host, token)
    tracks = _create_track_services(track, url, settings_path, out)
    app = create_app(AppState(tracks, _load_stores(store), out, timed_lap_count), host, token)
    with (
        limit_blas_threads(),
        use_short_switch_interval(SHORT_SWITCH_INTERVAL if url else SIMULATOR_SWITCH_INTERVAL),
        create_listener(host, port) as listener,
        contextlib.suppress(KeyboardInterrupt),
    ):
        page_url = format_page_url(host, listener.getsockname()[1], token)
        print_result(
            as_json,
            {"url": page_url},
            f"Open {page_url}",
            f"Laps and demonstrations go to {out}. Ctrl-C ends it.",
        )
        sys.stdout.flush()
        serve_app(app, listener)


def _create_track_services(
    track: str | None, url: str | None, settings_path: Path | None, output_directory: Path
) -> "dict[str, TrackService]":
    """Return the user's track or vehicle, and then each built-in track that has a different name."""
    from roundsman.speed.tracks.loader import BUILTIN_TRACKS
    from roundsman.web.track_service import TrackService

    services = {}
    if track or url:
        service = TrackService(load_speed_settings(settings_path, track, url), url, output_directory)
        services[service.name] = service
    for name in BUILTIN_TRACKS:
        if name not in services:
            settings = load_speed_settings(settings_path, name, None)
            services[name] = TrackService(settings, None, output_directory)
    return services


def _load_stores(map_file: str | None) -> "dict[str, ScenarioConfig]":
    """Return the scenario of the user's map, and then those of the built-in stores, by name."""
    from roundsman.inventory.sim.config import ScenarioConfig
    from roundsman.inventory.sim.stores.factory import build_store

    names = [map_file, *BUILTIN_STORES] if map_file else BUILTIN_STORES
    stores = {
        Path(name).stem: load_scenario_config(ScenarioConfig, None, name, name, None, None) for name in names
    }
    if map_file:
        build_store(stores[Path(map_file).stem], 0)  # reject an invalid map before the server starts
    return stores


def select_token(host: str, token: str | None) -> str | None:
    """Return the user's `token` if it is valid or, if `host` admits other devices, a new one."""
    from roundsman.web.security import is_loopback

    if token and not TOKEN_PATTERN.fullmatch(token):
        raise InputError("--token is invalid. Give 12 or more letters, digits or dashes.")
    return token or (None if is_loopback(host) else secrets.token_urlsafe(12))


def format_page_url(host: str, port: int, token: str | None) -> str:
    if host in ("0.0.0.0", "::"):
        host = socket.gethostname()
    elif ":" in host:
        host = f"[{host}]"
    query = f"?token={token}" if token else ""
    return f"http://{host}:{port}/{query}"
