"""Tables of hardware facts: architectures, units, opcodes, dtypes and ncu signals."""
