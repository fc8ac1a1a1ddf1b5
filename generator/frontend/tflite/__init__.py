"""Reads TFLite files. `importer` gives the graph, and `metadata` what the file says of itself."""
