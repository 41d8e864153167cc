"""Measuring real workers, so that the simulator can predict them."""
