"""Learned policies: their observation, inference and control."""

from roundsman.inventory.policy.onnx_policy import Policy

__all__ = ["Policy"]
