"""An LLRP reader on loopback that reports the reads it is given, with the limits of an Impinj Speedway.

It has 4 ports, 10 to 30 dBm in steps of 0.25, and room for one ROSpec, which outlives the connection.
It sends only the events that were subscribed to, and keepalives at most once a second.
"""

import math
import select
import socket
import threading
import time
from collections import deque
from contextlib import suppress
from dataclasses import replace

from llrpkit.constants import IMPINJ_PEN, MESSAGE_HEADER_LEN
from llrpkit.protocol import decode_message, impinj, messages, params
from llrpkit.protocol.enums import NotificationEventType, ROSpecEventType, ROSpecState, StatusCode

PORTS = (1, 2, 3, 4)
POWER_INDICES = range(1, 82)
MIN_KEEPALIVE_PERIOD = 1.0
STATE_TRANSITIONS = {
    messages.ENABLE_ROSPEC: (ROSpecState.Disabled, ROSpecState.Inactive),
    messages.START_ROSPEC: (ROSpecState.Inactive, ROSpecState.Active),
    messages.STOP_ROSPEC: (ROSpecState.Active, ROSpecState.Inactive),
}


class RequestError(Exception):
    """The reader rejects a request."""


class EmulatedReader:
    """While `is_unresponsive` it processes nothing, as if its network cable were unplugged.

    A `channel_index` above 0 selects a fixed frequency, as in Europe; 0 selects frequency hopping.
    """

    def __init__(self, port=0, manufacturer=IMPINJ_PEN, channel_index=0):
        self.manufacturer = manufacturer
        self.channel_index = channel_index
        self.is_unresponsive = False
        self.reported_count = 0
        self.response_delay = 0.0  # s
        self.connected_ports = set(PORTS)
        self.supports_events = True
        self.rospec = None
        self.has_access_spec = False
        self.holds_reports = False  # on each connection, until ENABLE_EVENTS_AND_REPORTS
        self.held_messages = []
        self._reads = deque(maxlen=200)
        self._events = deque()
        self._inventoried_epcs = set()
        self._subscribed_events = set()
        self._keepalive_period = math.inf
        self._is_holding = False
        self._is_closed = False
        self._server = socket.create_server(("127.0.0.1", port))
        self.port = self._server.getsockname()[1]
        self._thread = threading.Thread(target=self._serve_clients, daemon=True)
        self._thread.start()

    def close(self):
        self._is_closed = True
        self._thread.join()
        self._server.close()

    def queue_reads(self, reads):
        if not self.is_unresponsive:
            self._reads.extend(reads)

    def set_connected_ports(self, ports):
        changed_ports = self.connected_ports ^ set(ports)
        self.connected_ports = set(ports)
        for port in changed_ports:
            event = params.AntennaEvent(event_type=int(port in ports), antenna_id=port)
            self._queue_event(NotificationEventType.Antenna_Event, antenna_event=event)

    def end_rospec(self):
        self.rospec.current_state = ROSpecState.Inactive
        event = params.ROSpecEvent(
            event_type=ROSpecEventType.End_Of_ROSpec, ro_spec_id=self.rospec.ro_spec_id
        )
        self._queue_event(NotificationEventType.ROSpec_Event, ro_spec_event=event)

    def _queue_event(self, event_type, **fields):
        if self.supports_events and event_type in self._subscribed_events:
            self._events.append(create_notification(**fields))

    def _serve_clients(self):
        while not self._is_closed:
            if select.select([self._server], [], [], 0.02)[0]:
                with self._server.accept()[0] as connection, suppress(ConnectionError):
                    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    self._serve_client(connection)

    def _serve_client(self, connection):
        greeting = create_notification(connection_attempt_event=params.ConnectionAttemptEvent(status=0))
        connection.sendall(greeting.to_bytes(message_id=0))
        self._is_holding = self.holds_reports
        self._reads.clear()
        last_keepalive_time = time.monotonic()
        while not self._is_closed:
            if self.is_unresponsive:
                time.sleep(0.005)
                continue
            if select.select([connection], [], [], 0.005)[0]:
                self._respond_to_request(connection)
            if time.monotonic() - last_keepalive_time > self._keepalive_period:
                last_keepalive_time = time.monotonic()
                connection.sendall(messages.KEEPALIVE().to_bytes(message_id=0))
            self._send_events_and_reports(connection)

    def _respond_to_request(self, connection):
        header = connection.recv(MESSAGE_HEADER_LEN, socket.MSG_WAITALL)
        if not header:
            raise ConnectionError("the client has disconnected")
        body_length = int.from_bytes(header[2:6]) - MESSAGE_HEADER_LEN
        request = decode_message(header + connection.recv(body_length, socket.MSG_WAITALL))
        if response := self._create_response(request):
            time.sleep(self.response_delay)
            connection.sendall(response.to_bytes(message_id=request.message_id))

    def _send_events_and_reports(self, connection):
        self.held_messages += [self._events.popleft() for _ in range(len(self._events))]
        if tag_reports := self._create_tag_reports():
            self.held_messages.append(messages.RO_ACCESS_REPORT(tag_report_datas=tag_reports))
        while self.held_messages and not self._is_holding:
            message = self.held_messages.pop(0)
            connection.sendall(message.to_bytes(message_id=0))
            self.reported_count += len(getattr(message, "tag_report_datas", ()))

    def _create_response(self, request):
        if isinstance(request, messages.ENABLE_EVENTS_AND_REPORTS):
            self._is_holding = False
        name = f"{type(request).__name__}_RESPONSE"
        response_type = getattr(messages, name, None) or getattr(impinj, name, None)
        if response_type is None:
            return None
        try:
            fields = self._handle_request(request)
            status = params.LLRPStatus()
        except RequestError as error:
            fields = {}
            status = params.LLRPStatus(status_code=StatusCode.M_FieldError, error_description=str(error))
        return response_type(llrp_status=status, **fields)

    def _handle_request(self, request):
        """Apply `request`, and return the fields of its response."""
        match request:
            case messages.GET_READER_CAPABILITIES():
                return self._get_capabilities()
            case messages.GET_READER_CONFIG():
                return self._get_config()
            case messages.GET_ROSPECS():
                return {"ro_specs": [self.rospec] if self.rospec else []}
            case messages.SET_READER_CONFIG():
                self._set_config(request)
            case messages.ADD_ROSPEC():
                self._add_rospec(request.ro_spec)
            case messages.DELETE_ACCESSSPEC(access_spec_id=0):
                self.has_access_spec = False
            case messages.DELETE_ROSPEC():
                if request.ro_spec_id:
                    self._check_rospec_id(request.ro_spec_id)
                self.rospec = None
            case _ if type(request) in STATE_TRANSITIONS:
                self._check_rospec_id(request.ro_spec_id)
                expected_state, next_state = STATE_TRANSITIONS[type(request)]
                if self.rospec.current_state != expected_state:
                    raise RequestError(f"the ROSpec is not {expected_state.name}")
                self.rospec.current_state = next_state
        return {}

    def _check_rospec_id(self, rospec_id):
        if not self.rospec or self.rospec.ro_spec_id != rospec_id:
            raise RequestError(f"no ROSpec has the ID {rospec_id}")

    def _add_rospec(self, rospec):
        if self.rospec:
            raise RequestError("the maximum of 1 ROSpec is reached")
        (inventory_spec,) = rospec.spec_parameters[0].inventory_parameter_specs
        for antenna in inventory_spec.antenna_configurations:
            (command,) = antenna.air_protocol_inventory_command_settings
            if command.tag_inventory_state_aware or (command.custom and self.manufacturer != IMPINJ_PEN):
                raise RequestError("the inventory command is not supported")
            if antenna.rf_transmitter and antenna.rf_transmitter.transmit_power not in POWER_INDICES:
                raise RequestError("the power index is out of range")
        self.rospec = rospec

    def _set_config(self, request):
        if keepalive := request.keepalive_spec:
            self._keepalive_period = max(keepalive.periodic_trigger_value / 1000, MIN_KEEPALIVE_PERIOD)
        if spec := request.reader_event_notification_spec:
            if not self.supports_events:
                raise RequestError("events are not supported")
            states = spec.event_notification_states
            self._subscribed_events = {state.event_type for state in states if state.notification_state}

    def _get_config(self):
        transmitter = params.RFTransmitter(
            hop_table_id=int(not self.channel_index),
            channel_index=self.channel_index,
            transmit_power=POWER_INDICES[-1],
        )
        return {
            "antenna_properties": [
                params.AntennaProperties(antenna_id=port, antenna_connected=port in self.connected_ports)
                for port in PORTS
            ],
            "antenna_configurations": [
                params.AntennaConfiguration(antenna_id=port, rf_transmitter=transmitter) for port in PORTS
            ],
        }

    def _get_capabilities(self):
        band = params.UHFBandCapabilities(
            transmit_power_level_table_entrys=[
                params.TransmitPowerLevelTableEntry(index=index, transmit_power_value=975 + 25 * index)
                for index in POWER_INDICES
            ],
            frequency_information=params.FrequencyInformation(hopping=not self.channel_index),
            air_protocol_uhfrf_mode_tables=[
                params.C1G2UHFRFModeTable(c1_g2_uhfrf_mode_table_entrys=[params.C1G2UHFRFModeTableEntry()])
            ],
        )
        device = params.GeneralDeviceCapabilities(
            max_number_of_antenna_supported=len(PORTS),
            device_manufacturer_name=self.manufacturer,
            receive_sensitivity_table_entrys=[params.ReceiveSensitivityTableEntry(index=1)],
            gpio_capabilities=params.GPIOCapabilities(),
            per_antenna_air_protocols=[
                params.PerAntennaAirProtocol(antenna_id=port, protocol_id=b"\x01") for port in PORTS
            ],
        )
        return {
            "general_device_capabilities": device,
            "regulatory_capabilities": params.RegulatoryCapabilities(uhf_band_capabilities=band),
        }

    def _create_tag_reports(self):
        reads = [self._reads.popleft() for _ in range(len(self._reads))]
        if not reads or not self.rospec or self.rospec.current_state != ROSpecState.Active:
            return []
        (ai_spec,) = self.rospec.spec_parameters
        ports = self.connected_ports & set(PORTS if 0 in ai_spec.antenna_ids else ai_spec.antenna_ids)
        antenna = ai_spec.inventory_parameter_specs[0].antenna_configurations[0]
        (command,) = antenna.air_protocol_inventory_command_settings
        is_dual_target = any(
            mode.inventory_search_mode == impinj.ImpinjInventorySearchType.Dual_Target
            for mode in command.custom
        )
        reports = []
        for read in reads:
            if read.antenna in ports and (is_dual_target or read.epc not in self._inventoried_epcs):
                reports.append(create_tag_report(read))
                if command.c1_g2_singulation_control.session >= 2:
                    self._inventoried_epcs.add(read.epc)
        if not self.rospec.ro_report_spec.tag_report_content_selector.enable_ro_spec_id:
            return reports
        rospec_id = params.ROSpecID(ro_spec_id=self.rospec.ro_spec_id)
        return [replace(report, ro_spec_id=rospec_id) for report in reports]


def create_notification(**fields):
    timestamp = params.UTCTimestamp(microseconds=time.time_ns() // 1000)
    data = params.ReaderEventNotificationData(timestamp=timestamp, **fields)
    return messages.READER_EVENT_NOTIFICATION(reader_event_notification_data=data)


def create_tag_report(read):
    return params.TagReportData(
        epc_parameter=params.EPC_96(epc=bytes.fromhex(read.epc)),
        antenna_id=params.AntennaID(antenna_id=read.antenna),
        peak_rssi=params.PeakRSSI(peak_rssi=math.floor(read.rssi + 0.5)),
    )
