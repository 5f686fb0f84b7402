"""An LLRP client for UHF readers, which runs on its own thread."""

import asyncio
import contextlib
import logging
import math
import statistics
import threading
import time
from collections import deque
from typing import NamedTuple
from urllib.parse import urlsplit

from llrpkit import LLRP_PORT, CapabilityError, LLRPClient, LLRPError, Reader
from llrpkit.client import check_status
from llrpkit.inventory import TagReport
from llrpkit.protocol import LLRPMessage, messages, params
from llrpkit.protocol.enums import (
    AntennaEventType,
    GetReaderConfigRequestedData,
    KeepaliveTriggerType,
    NotificationEventType,
    ROSpecEventType,
    ROSpecState,
)

from roundsman.inventory.adapters.base import ReaderUnavailableError
from roundsman.inventory.adapters.llrp_rospec import create_rospec, select_session
from roundsman.inventory.adapters.reader_config import MAX_MISSED_KEEPALIVES, ReaderLinkConfig
from roundsman.inventory.messages import Read

ALL_SPECS = 0  # the ID that addresses every ROSpec or AccessSpec


class LlrpReaderConfig(NamedTuple):
    default_poll_interval: float = 0.08  # s between GET_ROSPECS requests, unless `reader.keepalive` is set
    antenna_poll_interval: float = 2.0  # s
    queue_poll_interval: float = 0.01  # s
    reconnect_delay: float = 1.0  # s
    response_timeout: float = 3.0  # s
    cleanup_timeout: float = 1.0  # s to delete the ROSpec before disconnecting
    max_latency_allowance: float = 1.0  # s
    latency_sample_count: int = 15
    tag_population: int = 128  # expected number of tags in an antenna's field
    # Not used for liveness. A reader accepts one client, and drops a dead one only when a write fails.
    reader_keepalive_period: float = 3.0  # s


class LlrpReader:
    """A `TagReader` that reconnects until it is closed.

    Readers need not honor a short keepalive period, and send keepalives with the radio off. So liveness is
    shown by tag reports and, while there are none, by GET_ROSPECS responses that list the ROSpec as active.
    """

    rejected_count = 0

    def __init__(
        self,
        settings: ReaderLinkConfig,
        ports: list[int],
        config: LlrpReaderConfig = LlrpReaderConfig(),
    ) -> None:
        """With no `ports`, all are used, and each that is found connected must stay connected."""
        self._settings = settings
        self._config = config
        self._ports = ports
        self._required_ports = set(ports)
        self._poll_interval = settings.keepalive or config.default_poll_interval
        self._latencies = deque([0.0], maxlen=config.latency_sample_count)
        self._last_report_time = -math.inf
        self._has_logged_session = False
        self._reads: deque[Read] = deque()
        self._deadline = -math.inf
        self._fault = "it has not responded"
        self._close_requested = threading.Event()
        self._thread = threading.Thread(target=lambda: asyncio.run(self._run_connections()), daemon=True)
        self._thread.start()

    @property
    def pending_read_count(self) -> int:
        return len(self._reads)

    def check_liveness(self) -> float:
        deadline = self._deadline
        if deadline <= time.monotonic():
            raise ReaderUnavailableError(f"the reader at {self._settings.source} is lost: {self._fault}")
        return deadline

    def take_reads(self) -> list[Read]:
        return [self._reads.popleft() for _ in range(len(self._reads))]

    def close(self) -> None:
        """Switch the radio off, if the reader still responds, and disconnect."""
        self._close_requested.set()
        self._thread.join(self._config.response_timeout)

    async def _run_connections(self) -> None:
        while not self._close_requested.is_set():
            await self._run_connection()
            await asyncio.to_thread(self._close_requested.wait, self._config.reconnect_delay)

    async def _run_connection(self) -> None:
        """Connect, and read tags until a fault occurs or `close` is called."""
        url = urlsplit(self._settings.source)
        timeout = self._config.response_timeout
        reader = Reader(
            url.hostname or "", url.port or LLRP_PORT, response_timeout=timeout, connect_timeout=timeout
        )
        try:
            await reader.connect()
            await self._reset_reader(reader.client)
            rospec_id = await self._start_inventory(reader)
            await self._run_inventory(reader.client, rospec_id)
        except (LLRPError, OSError) as error:
            self._fault = str(error)
            self._deadline = -math.inf
        finally:
            with contextlib.suppress(LLRPError, OSError):
                request = messages.DELETE_ROSPEC(ro_spec_id=ALL_SPECS)
                await reader.client.transact(request, timeout=self._config.cleanup_timeout)
            await reader.close()

    async def _reset_reader(self, client: LLRPClient) -> None:
        """Remove other clients' specs, subscribe to events, and release held reports.

        Statuses are ignored: the features are optional, and some readers reject a deletion of nothing.
        """
        subscriptions = params.ReaderEventNotificationSpec(
            event_notification_states=[
                params.EventNotificationState(event_type=event_type, notification_state=True)
                for event_type in (NotificationEventType.ROSpec_Event, NotificationEventType.Antenna_Event)
            ]
        )
        keepalive = params.KeepaliveSpec(
            keepalive_trigger_type=KeepaliveTriggerType.Periodic,
            periodic_trigger_value=round(1000 * self._config.reader_keepalive_period),
        )
        client.send(messages.ENABLE_EVENTS_AND_REPORTS())  # has no response
        for request in (
            messages.DELETE_ROSPEC(ro_spec_id=ALL_SPECS),
            messages.DELETE_ACCESSSPEC(access_spec_id=ALL_SPECS),  # it could write to the tags that are read
            messages.SET_READER_CONFIG(reader_event_notification_spec=subscriptions),
            messages.SET_READER_CONFIG(keepalive_spec=keepalive),
        ):
            await client.transact(request)
        for queue in (client.events, client.reports):  # held since an earlier connection
            while not queue.empty():
                queue.get_nowait()

    async def _start_inventory(self, reader: Reader) -> int:
        """Add and start a ROSpec, and return its ID."""
        if max(self._ports, default=0) > reader.max_antennas:
            raise CapabilityError(f"it has no port {max(self._ports)}, only {reader.max_antennas}")
        reader_config = await reader.get_config()
        self._check_antennas(reader_config)
        if not self._required_ports:
            self._required_ports = {
                antenna.antenna_id
                for antenna in reader_config.antenna_properties
                if antenna.antenna_connected
            }
        session = select_session(self._settings.session, reader.is_impinj)
        if self._settings.session not in (None, session) and not self._has_logged_session:
            self._has_logged_session = True
            logging.warning(
                "Using reader.session = %d: in session %d this reader would report each tag at most once.",
                session,
                self._settings.session,
            )
        rospec = create_rospec(
            reader.capabilities,
            reader_config.antenna_configurations,
            self._ports,
            session,
            self._settings.power,
            self._config.tag_population,
        )
        for request in (
            messages.ADD_ROSPEC(ro_spec=rospec),
            messages.ENABLE_ROSPEC(ro_spec_id=rospec.ro_spec_id),
            messages.START_ROSPEC(ro_spec_id=rospec.ro_spec_id),
        ):
            check_status(await reader.client.transact(request))
        return rospec.ro_spec_id

    async def _run_inventory(self, client: LLRPClient, rospec_id: int) -> None:
        """Collect reads until `close` is called. Raise `LLRPError` if the reader stops reading."""
        polling = asyncio.create_task(self._poll_reader(client, rospec_id))
        try:
            while not self._close_requested.is_set():
                await asyncio.wait([polling], timeout=self._config.queue_poll_interval)
                while not client.reports.empty():
                    self._record_report(client.reports.get_nowait(), rospec_id)
                while not client.events.empty():
                    self._check_event(client.events.get_nowait(), rospec_id)
                if polling.done():
                    polling.result()
                if not client.connected:
                    raise LLRPError("the connection was closed")
        finally:
            polling.cancel()
            await asyncio.gather(polling, return_exceptions=True)

    async def _poll_reader(self, client: LLRPClient, rospec_id: int) -> None:
        """While no tags are reported, verify that the ROSpec is active and the antennas are connected."""
        last_antenna_poll_time = time.monotonic()
        await self._wait_for_activation(client, rospec_id)
        self._fault = "it has stopped responding"
        while True:
            self._extend_deadline()
            await self._wait_for_report_gap()
            if not await self._is_rospec_active(client, rospec_id):
                raise LLRPError("its ROSpec is no longer active")
            last_verified_time = max(last_antenna_poll_time, self._last_report_time)
            if time.monotonic() - last_verified_time > self._config.antenna_poll_interval:
                self._extend_deadline()
                await self._poll_antennas(client)
                last_antenna_poll_time = time.monotonic()

    async def _wait_for_activation(self, client: LLRPClient, rospec_id: int) -> None:
        timeout = self._config.response_timeout
        deadline = time.monotonic() + timeout
        while not await self._is_rospec_active(client, rospec_id):
            if time.monotonic() > deadline:
                raise LLRPError(f"its ROSpec did not become active within {timeout:g} s")
            await asyncio.sleep(self._config.default_poll_interval)

    async def _wait_for_report_gap(self) -> None:
        """Sleep until a whole poll interval has passed without a tag report."""
        delay = self._poll_interval
        while delay > 0:
            await asyncio.sleep(delay)
            delay = self._last_report_time + self._poll_interval - time.monotonic()

    async def _poll_antennas(self, client: LLRPClient) -> None:
        request = messages.GET_READER_CONFIG(requested_data=GetReaderConfigRequestedData.AntennaProperties)
        response = await client.transact(request)
        if isinstance(response, messages.GET_READER_CONFIG_RESPONSE):
            self._check_antennas(response)

    async def _is_rospec_active(self, client: LLRPClient, rospec_id: int) -> bool:
        request_time = time.monotonic()
        response = check_status(await client.transact(messages.GET_ROSPECS()))
        self._latencies.append(time.monotonic() - request_time)
        return isinstance(response, messages.GET_ROSPECS_RESPONSE) and any(
            rospec.ro_spec_id == rospec_id and rospec.current_state == ROSpecState.Active
            for rospec in response.ro_specs
        )

    def _extend_deadline(self) -> None:
        """Allow for the median response latency, so that a slow reader or link is not reported as lost."""
        allowance = min(2 * statistics.median_high(self._latencies), self._config.max_latency_allowance)
        self._deadline = time.monotonic() + MAX_MISSED_KEEPALIVES * self._poll_interval + allowance

    def _record_report(self, report: messages.RO_ACCESS_REPORT, rospec_id: int) -> None:
        for data in report.tag_report_datas:
            if data.ro_spec_id and data.ro_spec_id.ro_spec_id != rospec_id:
                continue
            self._last_report_time = time.monotonic()
            self._extend_deadline()
            tag = TagReport.from_param(data)
            if tag.epc and len(tag.epc) % 2 == 0:  # a blank tag identifies no item
                self._reads.append(Read(tag.epc.hex().upper(), tag.rssi_dbm or math.nan, tag.antenna or 0))
            if tag.antenna and not self._ports:
                self._required_ports.add(tag.antenna)

    def _check_event(self, message: LLRPMessage, rospec_id: int) -> None:
        if not isinstance(message, messages.READER_EVENT_NOTIFICATION):
            return
        data = message.reader_event_notification_data
        if data.antenna_event and data.antenna_event.event_type == AntennaEventType.Antenna_Disconnected:
            self._check_disconnected_port(data.antenna_event.antenna_id)
        event = data.ro_spec_event
        if event and event.ro_spec_id == rospec_id and event.event_type != ROSpecEventType.Start_Of_ROSpec:
            raise LLRPError("its ROSpec is no longer active")

    def _check_antennas(self, response: messages.GET_READER_CONFIG_RESPONSE) -> None:
        antennas = response.antenna_properties
        for antenna in antennas:
            if not antenna.antenna_connected:
                self._check_disconnected_port(antenna.antenna_id)
        if antennas and not any(antenna.antenna_connected for antenna in antennas):
            raise LLRPError("no antenna is connected")

    def _check_disconnected_port(self, port: int) -> None:
        if port in self._required_ports:
            raise LLRPError(f"the antenna on port {port} is unplugged")
