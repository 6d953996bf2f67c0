"""Run a program under ncu."""
