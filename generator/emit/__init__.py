"""C++ text, build files, the manifest and the weight file."""
