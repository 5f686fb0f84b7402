"""Read every RFID tag in an unknown store."""

from importlib import import_module
from typing import TYPE_CHECKING

__all__ = ["Antenna", "Command", "Pilot", "Read", "Robot", "Scan", "create_store", "load_prior"]

_NAMES_BY_MODULE = {
    "messages": ("Command", "Read", "Scan"),
    "navigation.pilot": ("Pilot",),
    "recording.prior_loader": ("load_prior",),
    "robot": ("Antenna", "Robot"),
    "sim.stores.custom": ("create_store",),
}

if TYPE_CHECKING:
    from roundsman.inventory.messages import Command, Read, Scan
    from roundsman.inventory.navigation.pilot import Pilot
    from roundsman.inventory.recording.prior_loader import load_prior
    from roundsman.inventory.robot import Antenna, Robot
    from roundsman.inventory.sim.stores.custom import create_store
else:

    def __getattr__(name: str) -> object:
        """Import a public name at its first use, so that a stock report does not load the pilot."""
        for module_name, names in _NAMES_BY_MODULE.items():
            if name in names:
                return getattr(import_module(f"{__name__}.{module_name}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return [*globals(), *__all__]
