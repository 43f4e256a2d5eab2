"""The parts of the performance script."""
