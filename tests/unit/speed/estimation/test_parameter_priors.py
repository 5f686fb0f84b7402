from roundsman.speed.estimation.dynamics import VehicleModel
from roundsman.speed.estimation.parameter_priors import ModelPriors


def test_priors_have_same_order_as_model_parameters():
    assert (*ModelPriors._fields, "roll_bias", "max_drag_speed") == VehicleModel._fields
