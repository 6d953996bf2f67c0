"""Compile a Triton kernel without a GPU, or read it from a cache directory, and diagnose it."""
