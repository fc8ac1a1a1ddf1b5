"""What the graph's operations mean, whatever the model's format and the target."""
