"""RGB rendering of one episode: the true store, drawn over the robot's occupancy and coverage maps."""

import math

import numpy as np
from PIL import Image, ImageDraw

from roundsman.core.typing import IntArray
from roundsman.inventory.geometry.footprint import is_polygon
from roundsman.inventory.geometry.transforms import transform_point, transform_points
from roundsman.inventory.mapping.grid import COVERED_PROXIMITY, FREE, MapLayers
from roundsman.inventory.sim.batch import EpisodeState
from roundsman.inventory.sim.stores.store import Store
from roundsman.inventory.sim.world import get_true_pose

IMAGE_SIZE = 512  # pixels
LINE_WIDTH = 2  # pixels
MIN_ROBOT_RADIUS = 4  # pixels

UNKNOWN_COLOR = (203, 208, 214)
FREE_COLOR = (255, 255, 255)
COVERED_COLOR = (150, 205, 250)
OBSTACLE_COLOR = "#22303c"
UNREAD_TAG_COLOR = "#e8590c"
READ_TAG_COLOR = "#2f9e44"
ROBOT_COLOR = "#1c4fd8"


def render_episode(store: Store, episode: EpisodeState) -> IntArray:
    """Return a uint8 image of shape (IMAGE_SIZE, IMAGE_SIZE, 3), with the y axis pointing up."""
    world, maps, *_ = episode
    pixels_per_meter = IMAGE_SIZE / (max(maps.occupancy.shape) * maps.resolution)
    image = _render_maps(maps, pixels_per_meter)
    canvas = ImageDraw.Draw(image)

    def world_to_pixel(x: float, y: float) -> tuple[float, float]:
        return (x - maps.origin_x) * pixels_per_meter, (y - maps.origin_y) * pixels_per_meter

    def draw_disk(x: float, y: float, radius: float, color: str) -> None:
        u, v = world_to_pixel(x, y)
        pixel_radius = max(radius * pixels_per_meter, 1.0)
        canvas.ellipse((u - pixel_radius, v - pixel_radius, u + pixel_radius, v + pixel_radius), color)

    for x1, y1, x2, y2, *_ in store.shapes.segments:
        canvas.line((world_to_pixel(x1, y1), world_to_pixel(x2, y2)), OBSTACLE_COLOR, LINE_WIDTH)
    for x, y, radius, *_ in store.shapes.circles:
        draw_disk(x, y, radius, OBSTACLE_COLOR)
    for (x, y), first_read_time in zip(store.tags[:, :2], world.first_read_times, strict=True):
        draw_disk(x, y, 0.0, UNREAD_TAG_COLOR if math.isnan(first_read_time) else READ_TAG_COLOR)

    pose = get_true_pose(world)
    robot_radius = max(world.limits.radius, MIN_ROBOT_RADIUS / pixels_per_meter)
    heading_tip = transform_point(pose, 2 * robot_radius, 0.0)
    if is_polygon(world.limits.footprint):
        corners = transform_points(world.limits.footprint.vertices, pose)
        canvas.polygon([world_to_pixel(x, y) for x, y in corners], ROBOT_COLOR)
    else:
        draw_disk(*pose[:2], robot_radius, ROBOT_COLOR)
    canvas.line((world_to_pixel(*pose[:2]), world_to_pixel(*heading_tip)), ROBOT_COLOR, LINE_WIDTH)
    return np.array(image.transpose(Image.Transpose.FLIP_TOP_BOTTOM))


def _render_maps(maps: MapLayers, pixels_per_meter: float) -> Image.Image:
    is_free = maps.occupancy == FREE
    cell_colors = np.full((*is_free.shape, 3), UNKNOWN_COLOR, np.uint8)
    cell_colors[is_free] = FREE_COLOR
    cell_colors[is_free & (maps.antenna_proximity >= COVERED_PROXIMITY)] = COVERED_COLOR
    height, width = (round(cell_count * maps.resolution * pixels_per_meter) for cell_count in is_free.shape)
    image = Image.new("RGB", (IMAGE_SIZE, IMAGE_SIZE), UNKNOWN_COLOR)
    image.paste(Image.fromarray(cell_colors).resize((width, height), Image.Resampling.NEAREST))
    return image
