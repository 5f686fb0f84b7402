"""Policy training: networks, DAgger, PPO, GAIL and ONNX export. The only package that imports Torch."""
