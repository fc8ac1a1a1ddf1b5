"""Layout, kernel choice, weight packing and the arena. `lower.plan` is the way in."""
