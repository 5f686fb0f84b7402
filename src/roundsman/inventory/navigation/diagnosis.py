"""What a run has left uncovered, and why."""

from roundsman.inventory.navigation import problems
from roundsman.inventory.navigation.components import Components
from roundsman.inventory.planning.hidden_space import has_closed_passage
from roundsman.inventory.planning.unreached_regions import (
    RegionKind,
    UnreachedRegion,
    compute_unreached_fraction,
    find_blind_openings,
    find_unreached_regions,
)
from roundsman.inventory.status import StopReason
from roundsman.inventory.verdict import Problem


def list_unreached_regions(components: Components) -> list[UnreachedRegion]:
    """Return the regions that were observed but not covered, except those in keep-out zones."""
    if components.coverage is None:
        return []
    costmap = components.coverage.navigator.costmap
    regions = find_unreached_regions(
        costmap,
        components.unobserved_prior_points,
        components.config.unreached_regions,
        components.belief.surfaces.resolved_positions,
    )
    regions += _list_exits(components)
    return [region for region in regions if not components.options.keep_out.contains(region.x, region.y)]


def is_shut_off_by_contacts(components: Components) -> bool:
    """Whether contact barriers may keep the robot from part of the store."""
    if not components.stall_recovery.contacts:
        return False
    return _compute_unreached_fraction(components) > components.config.completion.max_shut_off_fraction


def is_shut_off_by_passage(components: Components) -> bool:
    """Whether a blocked passage may keep the robot from part of the store, and a retry is left."""
    config = components.config.completion
    retry_count = components.completion_checker.passage_retry_count
    if retry_count >= config.max_passage_retry_count or not _may_have_blocked_passage(components):
        return False
    is_early = retry_count < config.passage_retry_count
    max_fraction = config.min_shut_off_fraction if is_early else config.max_shut_off_fraction
    return _compute_unreached_fraction(components) > max_fraction


def _may_have_blocked_passage(components: Components) -> bool:
    """Whether people are about, or a passage has closed behind the robot."""
    if components.coverage is None:
        return False
    navigator = components.coverage.navigator
    return navigator.has_seen_moving_obstacles or has_closed_passage(navigator.costmap)


def find_stop_reason(components: Components, is_trapped: bool) -> StopReason:
    """Return the stop reason of a run in which the navigator has nothing left to do."""
    if components.reader.has_fault:
        return StopReason.READER_FAULT
    max_door_width = components.config.completion.max_door_width
    if any(opening.length > max_door_width for opening in _list_blind_openings(components)):
        return StopReason.BLIND
    return StopReason.STUCK if is_trapped else StopReason.COMPLETE


def diagnose_run(components: Components, stop_reason: StopReason) -> list[Problem]:
    contacts = components.stall_recovery.contacts
    return [
        *problems.diagnose_stop(
            stop_reason,
            _compute_unreached_fraction(components),
            bool(contacts) or _may_have_blocked_passage(components),
            components.coverage is not None and components.coverage.navigator.is_crowded,
        ),
        *problems.diagnose_reader(components.reader.monitor),
        *problems.diagnose_localization(components.perception.localizer),
        *(_diagnose_remainder(components) if stop_reason in (StopReason.COMPLETE, StopReason.BLIND) else []),
        *problems.diagnose_contacts(contacts),
        *problems.diagnose_openings(_list_exits(components) + _list_blind_openings(components)),
    ]


def _diagnose_remainder(components: Components) -> list[Problem]:
    return problems.diagnose_remainder(
        components.belief.estimate_typical_unread_fraction(),
        len(components.perception.read_statistics.tag_indices),
        components.config.belief.target_read_fraction,
    )


def _compute_unreached_fraction(components: Components) -> float:
    return compute_unreached_fraction(components.mapper.maps, list_unreached_regions(components))


def _list_blind_openings(components: Components) -> list[UnreachedRegion]:
    if components.coverage is None:
        return []
    return find_blind_openings(components.coverage.navigator.costmap, components.config.unreached_regions)


def _list_exits(components: Components) -> list[UnreachedRegion]:
    width = 2 * components.limits.radius
    positions = [store_exit.position for store_exit in components.exit_detector.exits]
    return [UnreachedRegion(RegionKind.OPENING, round(x, 2), round(y, 2), width) for x, y in positions]
