"""Diagnose compiled CUDA kernels from their SASS. Triton's cubins use the same rules."""
