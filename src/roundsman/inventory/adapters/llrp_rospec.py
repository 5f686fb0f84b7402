"""Builds the ROSpec (LLRP's inventory program) for a reader's capabilities and configuration."""

import secrets
from dataclasses import replace

from llrpkit.inventory import build_rospec
from llrpkit.protocol import params
from llrpkit.protocol.impinj import ImpinjInventorySearchType
from llrpkit.reader import ReaderCapabilities

MAX_ROSPEC_ID = 2**16 - 1


def select_session(configured_session: int | None, is_impinj: bool) -> int:
    """Return a Gen2 session in which the reader reports each tag repeatedly.

    A tag keeps its inventoried flag in sessions 2 and 3 while it is energized, and for an unbounded time
    afterwards. Without Impinj's dual-target search it reports once, or never if a dry run has just read it.
    The flag of session 1 expires within 5 s.
    """
    if configured_session is None:
        return int(is_impinj)
    return configured_session if is_impinj else min(configured_session, 1)


def create_rospec(
    capabilities: ReaderCapabilities,
    antenna_configurations: list[params.AntennaConfiguration],
    ports: list[int],
    session: int,
    power_dbm: float | None,
    tag_population: int,
) -> params.ROSpec:
    """Return a ROSpec with no stop trigger that reports every read on `ports`, or on all if it is empty.

    Its ID is random and is included in each report, to identify reports buffered from earlier ROSpecs.
    """
    rospec = build_rospec(
        ro_spec_id=1 + secrets.randbelow(MAX_ROSPEC_ID),
        antennas=ports,
        session=session,
        search_mode=ImpinjInventorySearchType.Dual_Target if capabilities.is_impinj else None,
        transmit_power_index=None if power_dbm is None else capabilities.power_index_for_dbm(power_dbm),
        tag_population=tag_population,
        enable_impinj_reports=capabilities.is_impinj,
    )
    assert rospec.ro_report_spec
    rospec.ro_report_spec.tag_report_content_selector.enable_ro_spec_id = True
    _preserve_frequencies(rospec, antenna_configurations, ports)
    return rospec


def _preserve_frequencies(
    rospec: params.ROSpec, antenna_configurations: list[params.AntennaConfiguration], ports: list[int]
) -> None:
    """Copy each port's hop table and channel into `rospec`: LLRP sets them together with the power."""
    (ai_spec,) = rospec.spec_parameters
    assert isinstance(ai_spec, params.AISpec)
    (inventory_spec,) = ai_spec.inventory_parameter_specs
    (template,) = inventory_spec.antenna_configurations
    if template.rf_transmitter is None:
        return
    power_index = template.rf_transmitter.transmit_power
    inventory_spec.antenna_configurations = [
        replace(
            template,
            antenna_id=current.antenna_id,
            rf_transmitter=replace(current.rf_transmitter, transmit_power=power_index),
        )
        for current in antenna_configurations
        if current.rf_transmitter and (not ports or current.antenna_id in (0, *ports))
    ] or [template]
