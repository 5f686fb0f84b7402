import pytest
from support.sim_worlds import create_scenario

from roundsman.errors import InputError
from roundsman.inventory.sim.stores.factory import build_store


def test_unknown_store_error_lists_store_names():
    with pytest.raises(InputError, match="retail, warehouse"):
        build_store(create_scenario("shop"), 0)
