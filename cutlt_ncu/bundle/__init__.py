"""Resolve user requests to cases of the bundled kernels, for every stage that needs one."""
