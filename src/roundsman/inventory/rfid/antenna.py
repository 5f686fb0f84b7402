"""The gain pattern of a directional antenna."""

import math

from roundsman.core.jit import inline_kernel

DIRECTIONAL_BEAMWIDTH = math.radians(67)
"""Half-power beamwidth of a typical UHF panel antenna."""

HALF_POWER_LOSS = 3.0  # dB
BACK_LOBE_LOSS = 20.0  # dB


@inline_kernel
def compute_off_axis_loss(cos_off_axis_angle: float, cos_half_beamwidth: float) -> float:
    """Return the loss in dB relative to the antenna's axis: 3 at half the beamwidth, and at most 20."""
    return min(HALF_POWER_LOSS * (1.0 - cos_off_axis_angle) / (1.0 - cos_half_beamwidth), BACK_LOBE_LOSS)


@inline_kernel
def compute_off_axis_range_factor(off_axis_angle: float, beamwidth: float) -> float:
    """Return the factor, at least 1, from a distance to the on-axis distance with equal free-space loss.

    Angles are in radians. A `beamwidth` of 0 means an omnidirectional antenna.
    """
    if not beamwidth:
        return 1.0
    loss = compute_off_axis_loss(math.cos(off_axis_angle), math.cos(beamwidth / 2))
    return float(10.0 ** (loss / 20.0))
