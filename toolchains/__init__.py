"""Cross-building with Conan and CMake."""
