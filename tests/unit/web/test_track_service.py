import math

import numpy as np
import pytest

from roundsman.speed.controllers.throttle_table import ThrottleTableController
from roundsman.speed.estimation.track_map import TrackMap
from roundsman.speed.pipelines.config import SpeedSettings
from roundsman.speed.pipelines.run_profile import load_learned_track, save_profile
from roundsman.speed.protocol import Handshake
from roundsman.web.track_service import TrackService

OVAL_MAP = TrackMap(curvature=([0.0] * 50 + [720.0] * 50) * 2, reference_speed=0.1)


def test_real_vehicle_is_drawn_on_track_from_saved_profile(tmp_path):
    handshake = Handshake(segment_count=0)
    controller = ThrottleTableController(handshake, [100] * 16)
    controller.virtual_markers.set_track_map(OVAL_MAP)
    save_profile(tmp_path, controller)
    service = TrackService(SpeedSettings(), "socket://127.0.0.1:1", tmp_path)  # never connected
    layout = service.get_layout(handshake, load_learned_track(tmp_path))
    diameter = 0.5 / math.pi
    assert np.ptp(layout.outline, axis=0) == pytest.approx([0.25 + diameter, diameter], abs=0.002)
    assert layout.marker_fractions == pytest.approx(np.linspace(0, 1, 17))
