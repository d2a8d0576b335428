"""The simulated GPU: a host's hardware, and an apt repository of stand-in packages under NVIDIA's names."""
