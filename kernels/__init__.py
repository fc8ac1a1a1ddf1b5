"""The C++ sources that bundles are made from."""
