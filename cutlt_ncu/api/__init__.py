"""One module per use case. Each composes the stages and returns dataclasses."""
