import json

import numpy as np
import onnx
import pytest

from roundsman.errors import InputError
from roundsman.inventory.policy.onnx_policy import METADATA_KEY, Policy, resolve_policy_path


def test_shipped_policy_is_small_and_describes_its_training():
    training = Policy("srrl").description["training"]
    assert resolve_policy_path("srrl").stat().st_size < 5_000_000
    assert training["settings"]["training"]["method"] == "srrl"
    assert training["curve"][-1]["steps"] == training["steps"]
    assert b'File "' not in resolve_policy_path("srrl").read_bytes()


def remove_metadata(model):
    del model.metadata_props[:]


def set_unsupported_format(model):
    description = json.loads(model.metadata_props[0].value) | {"format": 99}
    onnx.helper.set_model_props(model, {METADATA_KEY: json.dumps(description)})


def set_weights_to_nan(model):
    for tensor in model.graph.initializer:
        if tensor.data_type == onnx.TensorProto.FLOAT and len(tensor.dims) == 2:
            tensor.CopyFrom(
                onnx.numpy_helper.from_array(np.full(tensor.dims, np.nan, np.float32), tensor.name)
            )


def add_input(model):
    model.graph.input.append(onnx.helper.make_tensor_value_info("camera", onnx.TensorProto.FLOAT, [1]))


@pytest.mark.parametrize(
    ("corrupt_model", "cause"),
    [
        (remove_metadata, "metadata has no valid 'roundsman' entry"),
        (set_unsupported_format, "format 99"),
        (set_weights_to_nan, "damaged"),
        (add_input, "does not take the inputs"),
    ],
)
def test_invalid_model_error_names_file_and_cause(tmp_path, corrupt_model, cause):
    model = onnx.load(resolve_policy_path("srrl"))
    corrupt_model(model)
    onnx.save(model, tmp_path / "bad.onnx")
    with pytest.raises(InputError, match=f"bad.onnx.*{cause}"):
        Policy(tmp_path / "bad.onnx")


@pytest.mark.parametrize("byte_count", [0, 10, 100_000])
def test_truncated_file_is_rejected(tmp_path, byte_count):
    (tmp_path / "truncated.onnx").write_bytes(resolve_policy_path("srrl").read_bytes()[:byte_count])
    with pytest.raises(InputError, match=r"truncated\.onnx: not a valid ONNX model"):
        Policy(tmp_path / "truncated.onnx")


def test_unknown_name_error_lists_choices():
    with pytest.raises(InputError, match="planner, srrl"):
        Policy("srl")
