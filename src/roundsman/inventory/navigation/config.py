"""The tuning values of a `Pilot`, by component, and the options of one run."""

from typing import NamedTuple

from roundsman.inventory.control.stall_recovery import StallRecoveryConfig
from roundsman.inventory.mapping.keepout import KeepOut
from roundsman.inventory.navigation.completion import CompletionConfig
from roundsman.inventory.navigation.coverage_navigator import CoverageNavigatorConfig
from roundsman.inventory.navigation.exit_detector import ExitDetectorConfig
from roundsman.inventory.navigation.perception import PerceptionConfig
from roundsman.inventory.navigation.pose_navigator import PoseNavigatorConfig
from roundsman.inventory.navigation.prior_localization import PriorLocalizationConfig
from roundsman.inventory.navigation.reader_check import ReaderCheckConfig
from roundsman.inventory.planning.tag_belief import TagBeliefConfig
from roundsman.inventory.planning.unreached_regions import UnreachedRegionConfig
from roundsman.inventory.policy.arbiter import ArbiterConfig
from roundsman.inventory.rfid.reader_monitor import ReaderMonitorConfig


class PilotConfig(NamedTuple):
    perception: PerceptionConfig = PerceptionConfig()
    prior_localization: PriorLocalizationConfig = PriorLocalizationConfig()
    coverage: CoverageNavigatorConfig = CoverageNavigatorConfig()
    belief: TagBeliefConfig = TagBeliefConfig()
    arbiter: ArbiterConfig = ArbiterConfig()
    completion: CompletionConfig = CompletionConfig()
    pose_navigation: PoseNavigatorConfig = PoseNavigatorConfig()
    stall_recovery: StallRecoveryConfig = StallRecoveryConfig()
    reader_monitor: ReaderMonitorConfig = ReaderMonitorConfig()
    reader_check: ReaderCheckConfig = ReaderCheckConfig()
    exit_detector: ExitDetectorConfig = ExitDetectorConfig()
    unreached_regions: UnreachedRegionConfig = UnreachedRegionConfig()


class RunOptions(NamedTuple):
    """See `Pilot` for their meaning."""

    keep_out: KeepOut
    has_boundary: bool
    return_to_start: bool
    fault_timeout: float
