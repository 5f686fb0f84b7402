"""Entry point of a vehicle that implements Roundsman's protocol, version 1, over WiFi."""

import time

import config
import machine
import network
from access_token import load_or_create_token
from host import HostServer
from imu import Imu
from markers import create_marker_counter
from motor import Motor
from vehicle import VehicleController
from watchdog import HardwareWatchdog


def connect_wifi():
    """Block until WiFi is connected, and return the board's IP address."""
    wlan = network.WLAN(network.STA_IF)
    wlan.active(True)
    wlan.config(pm=wlan.PM_NONE)  # power saving delays commands by up to 250 ms
    wlan.connect(config.WIFI_NAME, config.WIFI_PASSWORD)
    while not wlan.isconnected():
        time.sleep_ms(100)
    return wlan.ifconfig()[0]


def main():
    motor = Motor()
    try:
        imu = Imu(machine.I2C(0, sda=machine.Pin(config.SDA), scl=machine.Pin(config.SCL), freq=400_000))
        button_pin = None
        if config.BUTTON is not None:
            button_pin = machine.Pin(config.BUTTON, machine.Pin.IN, machine.Pin.PULL_UP)
        marker_counter = create_marker_counter()
        ip_address = connect_wifi()
        token = load_or_create_token()
        watchdog = HardwareWatchdog()
        server = HostServer(ip_address, token)
        controller = VehicleController(motor, button_pin, imu, marker_counter, server, watchdog)
        print(f"socket://{ip_address}:{config.PORT}/{token}")
        while True:
            controller.poll()
            watchdog.feed()
            time.sleep_us(200)
    finally:
        motor.set_throttle(0)


main()
