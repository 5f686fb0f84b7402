"""The simulated radio's statistics, for comparison with public measurements."""

import math

from support.radio_measurements import (
    measure_pass_statistics,
    measure_rssi_slope,
    measure_standing_deviation,
    measure_unread_fractions,
)


def main():
    for read_range in (6.0, 3.0):
        print(f"RSSI slope with a range of {read_range} m: {measure_rssi_slope(read_range):.1f} dB a decade")
    print(f"Deviation standing still: {measure_standing_deviation():.1f} dB")
    print(
        "Along a pass: {:.1f} dB; correlation {:.2f} at 2 cm, {:.2f} at 10 cm".format(
            *measure_pass_statistics()
        )
    )
    print(
        "Unread after one and two passes: {:.1%}, {:.1%}".format(
            *measure_unread_fractions([0.9, 0.8], tag_count=600)
        )
    )
    for z in (0.4, 1.2):
        panel = {"yaw": math.pi / 2, "beamwidth": 1.17, "z": z}
        print(f"Read by a panel at {z} m: {1 - measure_unread_fractions([0.9], [panel], 600)[0]:.0%}")


if __name__ == "__main__":
    main()
