"""An inventory demonstration, streamed to a client as it is driven."""

import itertools

import numpy as np
from PIL import Image

from roundsman.core.typing import BoolArray
from roundsman.inventory.mapping import map_io
from roundsman.inventory.mapping.grid import COVERED_PROXIMITY, MapLayers
from roundsman.inventory.mapping.map_export import create_ros_map
from roundsman.inventory.pipelines.teleoperation import TeleoperationSession
from roundsman.inventory.sim.episode import Episode
from roundsman.inventory.sim.world import get_reported_pose, get_true_pose
from roundsman.reporting.html import encode_png_data_url
from roundsman.web.client import Client
from roundsman.web.messages import ServerMessage

STEPS_PER_MAP_MESSAGE = 10

UNKNOWN_COLOR = (221, 225, 230)
FREE_COLOR = (255, 255, 255)
OCCUPIED_COLOR = (34, 48, 60)
COVERED_FREE_COLOR = (181, 220, 251)
COVERED_OCCUPIED_COLOR = (11, 122, 92)
UNCOVERED_OCCUPIED_COLOR = (240, 116, 19)
# A palette has the colors of unknown, free and occupied cells, and then the same three for covered cells.
FREE_INDEX = 1
OCCUPIED_INDEX = 2
COVERED_INDEX_OFFSET = 3
PALETTES = {
    "occupancy": (UNKNOWN_COLOR, FREE_COLOR, OCCUPIED_COLOR) * 2,
    "coverage": (
        *(UNKNOWN_COLOR, FREE_COLOR, UNCOVERED_OCCUPIED_COLOR),
        *(UNKNOWN_COLOR, COVERED_FREE_COLOR, COVERED_OCCUPIED_COLOR),
    ),
}


def stream_teleoperation(session: TeleoperationSession, client: Client, show_ground_truth: bool) -> None:
    """Step `session` in real time with the client's input, until it is done or the client stops it.

    Unless `show_ground_truth` is set, the client receives only what the robot has measured.
    """
    episode = session.episode
    get_pose = get_true_pose if show_ground_truth else get_reported_pose
    is_tag_reported = np.zeros(episode.tags_total, np.bool_)
    client.send_event(_create_ready_message(session, show_ground_truth))
    for step_index in itertools.count():
        axes = client.input.get_axes()
        if not client.input.has_timed_out:  # a hidden tab must not demonstrate standing still
            session.step(*axes)
        if show_ground_truth:
            _report_new_tags(episode, client, is_tag_reported)
        elif step_index % STEPS_PER_MAP_MESSAGE == 0:
            client.send_frame(_create_maps_message(session.mapper.maps))
        client.send_frame(
            {
                "type": "frame",
                "pose": np.round(get_pose(episode.world), 3).tolist(),
                "controls": axes,
                "read": episode.tags_read,
                "collisions": episode.collisions,
                "clock": episode.elapsed_time,
            }
        )
        if session.is_done or client.is_stop_requested:
            return
        client.wait_for_next_step(session.config.dt)


def _create_ready_message(session: TeleoperationSession, show_ground_truth: bool) -> ServerMessage:
    message: ServerMessage = {
        "type": "ready",
        "radius": session.episode.world.limits.radius,
        "episodeId": session.seed,
    }
    if show_ground_truth:
        store = session.episode.store
        segments, circles = store.shapes
        message["walls"] = segments[:, :4].round(2).tolist()  # x0, y0, x1, y1
        message["posts"] = circles[:, :3].round(2).tolist()  # x, y, radius
        message["tags"] = store.tags[:, :2].round(2).tolist()  # x, y
    return message


def _report_new_tags(episode: Episode, client: Client, is_tag_reported: BoolArray) -> None:
    """Send the indices of the tags that are read but not yet reported, and update `is_tag_reported`."""
    new_indices = np.flatnonzero(np.isfinite(episode.world.first_read_times) & ~is_tag_reported)
    if len(new_indices):
        is_tag_reported[new_indices] = True
        client.send_event({"type": "read", "tags": new_indices.tolist()})


def _create_maps_message(maps: MapLayers) -> ServerMessage:
    """Encode the occupancy and coverage maps as PNG images with one pixel per cell, and y upward."""
    ros_map, window = create_ros_map(maps)
    palette_indices = np.zeros(ros_map.cells.shape, np.uint8)
    palette_indices[ros_map.cells == map_io.FREE] = FREE_INDEX
    palette_indices[ros_map.cells == map_io.OCCUPIED] = OCCUPIED_INDEX
    palette_indices[maps.antenna_proximity[window] >= COVERED_PROXIMITY] += COVERED_INDEX_OFFSET
    image = Image.fromarray(palette_indices[::-1])
    message: ServerMessage = {
        "type": "maps",
        "x0": ros_map.origin[0],
        "y0": ros_map.origin[1],
        "resolution": ros_map.resolution,
    }
    for name, palette in PALETTES.items():
        image.putpalette(bytes(itertools.chain.from_iterable(palette)))
        message[name] = encode_png_data_url(image, compress_level=1)
    return message
