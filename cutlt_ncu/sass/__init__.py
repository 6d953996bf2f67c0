"""Parse SASS into instructions, basic blocks and loops."""
