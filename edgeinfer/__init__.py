"""Put neural networks on edge boards."""
