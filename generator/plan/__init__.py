"""Layout, kernel choice, weight packing and the arena."""
