"""Run the networks: through ONNX Runtime on the CPU, through torch on CUDA."""
