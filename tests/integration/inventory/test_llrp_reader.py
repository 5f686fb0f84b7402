"""The LLRP client against an emulated reader with a Speedway's limits."""

import math
import time
from contextlib import ExitStack, closing

import pytest
from emulated_reader import EmulatedReader, create_notification, create_tag_report
from llrpkit.constants import IMPINJ_PEN
from llrpkit.inventory import build_rospec
from llrpkit.protocol import messages, params

from roundsman.inventory.adapters.base import ReaderUnavailableError
from roundsman.inventory.adapters.llrp import LlrpReader, LlrpReaderConfig
from roundsman.inventory.adapters.reader_config import ReaderLinkConfig
from roundsman.inventory.messages import Read

READ = Read("3074257BF7194E4000001A85", -55.0, 1)
STALE_READ = Read("3074257BF7194E4000009999", -60.0, 1)
OTHER_MANUFACTURER = 161
FAST_CONFIG = LlrpReaderConfig(reconnect_delay=0.05, antenna_poll_interval=0.1)


def wait_until(condition, timeout=20.0):
    deadline = time.monotonic() + timeout
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def get_deadline(client):
    try:
        return client.check_liveness()
    except ReaderUnavailableError:
        return -math.inf


def is_live(client):
    return math.isfinite(get_deadline(client))


def get_fault(client):
    try:
        client.check_liveness()
    except ReaderUnavailableError as error:
        return str(error)
    return ""


def receive_read(reader, client):
    """Offer `READ` once to a running inventory, and return all reads that have arrived with it."""
    reads = []

    def has_received_read():
        reads.extend(client.take_reads())
        return READ in reads

    wait_until(lambda: is_live(client))
    reader.queue_reads([READ])
    wait_until(has_received_read)
    return reads


@pytest.fixture
def reader():
    with closing(EmulatedReader()) as reader:
        yield reader


@pytest.fixture
def connect_client(reader):
    with ExitStack() as stack:

        def connect(ports=(), config=FAST_CONFIG, **options):
            settings = ReaderLinkConfig(source=f"llrp://127.0.0.1:{reader.port}", **options)
            return stack.enter_context(closing(LlrpReader(settings, list(ports), config)))

        yield connect


def test_specs_of_another_client_are_deleted_and_closing_stops_the_radio(reader, connect_client):
    reader.rospec = build_rospec(ro_spec_id=14150)
    reader.has_access_spec = True
    client = connect_client()
    assert receive_read(reader, client) == [READ]
    assert not reader.has_access_spec
    client.close()
    assert reader.rospec is None


def test_held_reports_are_released_and_stale_ones_are_discarded(reader, connect_client):
    reader.holds_reports = True
    reader.held_messages = [
        messages.RO_ACCESS_REPORT(tag_report_datas=[create_tag_report(STALE_READ)]),
        create_notification(antenna_event=params.AntennaEvent(event_type=0, antenna_id=1)),
    ]
    client = connect_client([1])
    assert receive_read(reader, client) == [READ]
    late_report = create_tag_report(STALE_READ)
    late_report.ro_spec_id = params.ROSpecID(ro_spec_id=reader.rospec.ro_spec_id + 1)
    reader.held_messages.append(messages.RO_ACCESS_REPORT(tag_report_datas=[late_report]))
    assert receive_read(reader, client) == [READ]


@pytest.mark.parametrize("supports_events", [True, False])
def test_ended_rospec_is_a_fault_and_is_restarted(reader, connect_client, supports_events):
    reader.supports_events = supports_events
    client = connect_client(config=FAST_CONFIG._replace(reconnect_delay=0.5))  # the fault lasts this long
    wait_until(lambda: is_live(client))
    reader.end_rospec()
    wait_until(lambda: "no longer active" in get_fault(client))
    assert receive_read(reader, client) == [READ]


@pytest.mark.parametrize("supports_events", [True, False])
@pytest.mark.parametrize(
    ("listed_ports", "ports_before", "ports_after"), [([], {1}, set()), ([], {1, 3}, {3}), ([1], {1, 2}, {2})]
)
def test_unplugged_antenna_is_a_fault_until_it_is_plugged_in(
    reader, connect_client, supports_events, listed_ports, ports_before, ports_after
):
    reader.supports_events = supports_events
    reader.connected_ports = ports_before
    client = connect_client(listed_ports)
    wait_until(lambda: is_live(client))
    reader.set_connected_ports(ports_after)
    wait_until(lambda: "port 1 is unplugged" in get_fault(client))
    time.sleep(0.2)  # several reconnections
    assert not is_live(client)
    reader.set_connected_ports(ports_before)
    assert receive_read(reader, client) == [READ]


def test_reader_without_antennas_is_not_started(reader, connect_client):
    reader.connected_ports = set()
    client = connect_client()
    wait_until(lambda: get_fault(client).endswith("no antenna is connected"))
    assert not is_live(client)
    assert reader.rospec is None


@pytest.mark.parametrize(("channel_index", "hop_table_id"), [(3, 0), (0, 1)])
@pytest.mark.parametrize(("listed_ports", "expected_ports"), [([], [1, 2, 3, 4]), ([1, 3], [1, 3])])
def test_setting_the_power_keeps_the_frequency(
    reader, connect_client, channel_index, hop_table_id, listed_ports, expected_ports
):
    reader.channel_index = channel_index
    assert receive_read(reader, connect_client(listed_ports, power=27.1)) == [READ]
    antennas = reader.rospec.spec_parameters[0].inventory_parameter_specs[0].antenna_configurations
    expected = params.RFTransmitter(hop_table_id=hop_table_id, channel_index=channel_index, transmit_power=69)
    assert [(antenna.antenna_id, antenna.rf_transmitter) for antenna in antennas] == [
        (port, expected) for port in expected_ports
    ]


@pytest.mark.parametrize("manufacturer", [IMPINJ_PEN, OTHER_MANUFACTURER])
@pytest.mark.parametrize("session", [None, 2, 3])
def test_tag_is_reported_repeatedly_in_every_session(reader, connect_client, caplog, manufacturer, session):
    reader.manufacturer = manufacturer
    client = connect_client(session=session)
    assert receive_read(reader, client) == receive_read(reader, client) == [READ]
    assert ("reader.session = 1" in caplog.text) == bool(session and manufacturer != IMPINJ_PEN)


def test_liveness_needs_neither_keepalives_nor_tags_and_ends_when_the_reader_hangs(reader, connect_client):
    client = connect_client(config=FAST_CONFIG._replace(reader_keepalive_period=3600))
    deadlines = set()

    def has_extended_deadline_repeatedly():
        deadlines.add(get_deadline(client))
        return len(deadlines - {-math.inf}) > 5

    wait_until(has_extended_deadline_repeatedly)
    reader.is_unresponsive = True
    wait_until(lambda: not is_live(client))
    reader.is_unresponsive = False
    assert receive_read(reader, client) == [READ]


def test_deadline_allows_for_a_slow_reader(reader, connect_client):
    client = connect_client()
    wait_until(lambda: is_live(client))
    reader.response_delay = 0.2
    wait_until(lambda: get_deadline(client) - time.monotonic() > 0.5)
    assert receive_read(reader, client) == [READ]
