"""A model in, a source tree and weights.bin out."""
