"""Locate and invoke NVIDIA tools."""
