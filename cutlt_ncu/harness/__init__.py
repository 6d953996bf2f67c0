"""Verify, benchmark and tune the bundled kernels."""
