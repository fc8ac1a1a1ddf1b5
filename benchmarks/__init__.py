"""Side-by-side runs against other engines. docs/benchmarks.md has the method and the figures."""
