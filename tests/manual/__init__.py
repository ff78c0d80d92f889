"""The parts of `docs/` that are made from what `cofferdam schema` prints."""
