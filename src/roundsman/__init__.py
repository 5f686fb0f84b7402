"""Mobile robots that learn their rounds. Importing the package registers its Gymnasium environments."""

from types import ModuleType

from roundsman.core.import_hook import call_after_import


def _register_environments(gymnasium: ModuleType) -> None:
    gymnasium.register(
        "roundsman/Inventory-v0",
        entry_point="roundsman.inventory.sim.env:InventoryEnv",
        vector_entry_point="roundsman.inventory.sim.env:InventoryVectorEnv",
    )
    gymnasium.register("roundsman/Speed-v0", entry_point="roundsman.speed.sim.env:SpeedEnv")


# Importing Gymnasium here would double the time of --help.
call_after_import("gymnasium", _register_environments)
