"""Times a bundle on a device, and says when not to believe the times."""

from edgeinfer.deploy.benchmark.measure import benchmark
from edgeinfer.deploy.benchmark.result import BenchmarkResult

__all__ = ["BenchmarkResult", "benchmark"]
