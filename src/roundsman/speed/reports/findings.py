"""What a learning run achieved, in sentences. The report and the web page both show them."""

from roundsman.speed.lap import Lap, find_best_lap
from roundsman.speed.reports.summary import LearningSummary
from roundsman.speed.reports.track_map import SpeedMap


def describe_learning(summary: LearningSummary, laps: list[Lap], speed_map: SpeedMap | None) -> list[str]:
    """Return at least one sentence, the most important first. `speed_map` is that of the best lap."""
    lap_count = _format_count(summary.lap_count, "lap")
    flip_count = _format_count(summary.flip_count, "flip")
    best_lap = find_best_lap(laps)
    if best_lap is None:
        return [f"No lap was finished: {lap_count}, {flip_count}."]
    best_time = best_lap.duration
    first_time = next(lap.duration for lap in laps if lap.is_valid)
    change = f"fell from {first_time:.2f} s to" if best_time < first_time else "was at best"
    findings = [f"In {lap_count} with {flip_count}, the lap time {change} {best_time:.2f} s."]
    baselines = {
        "the simulator's optimum": summary.optimal_lap_time,
        "the best lap at a fixed speed": summary.fixed_speed_lap_time,
    }
    comparisons = [
        f"{abs(best_time / time - 1):.1%} {'more' if best_time > time else 'less'} than {name}"
        for name, time in baselines.items()
        if time
    ]
    if comparisons:
        findings.append(f"That is {', and '.join(comparisons)}.")
    if speed_map:
        findings.append(
            f"On its best lap, the speed varied from {speed_map.speeds.min():.2f} to "
            f"{speed_map.speeds.max():.2f} {speed_map.speed_unit}."
        )
    findings.append(
        f"The gyro read up to {max(map(abs, best_lap.roll)):.1f}° of roll on that lap, noise included. "
        f"The vehicle flips at {best_lap.vehicle.flip_roll:g}°."
    )
    return findings


def _format_count(count: int, noun: str) -> str:
    return f"{count or 'no'} {noun}{'' if count == 1 else 's'}"
