"""The CUDA path: frames and windows stay on the GPU, and each network is one graph on its own stream."""
