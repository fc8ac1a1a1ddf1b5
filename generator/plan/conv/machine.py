"""The planner's model of a target: what fits in its caches, and how long work takes there."""

from dataclasses import dataclass

from edgeinfer.generator.options import Choice
from edgeinfer.profiles import Profile


@dataclass(frozen=True)
class Candidate:
    """One way to compute a layer, with its modelled cost."""

    choice: Choice
    seconds: float
    dram_bytes: int


@dataclass(frozen=True)
class Machine:
    profile: Profile

    @property
    def l1(self) -> int:
        return self.profile.l1_kib << 10

    @property
    def l2(self) -> int:
        """For data that all threads read."""
        return self.profile.l2_kib << 10

    @property
    def own_l2(self) -> int:
        """For data of which each thread has its own."""
        return self.l2 // self.profile.cores if self.profile.l2_shared else self.l2

    @property
    def last_level(self) -> int:
        return max(self.l2, self.profile.l3_kib << 10)

    def keeps_weights(self, size: int) -> bool:
        """Whether they stay in L2 while the pixels pass by."""
        return size <= self.l2 * 0.4

    def activation_traffic(self, read: int, written: int) -> int:
        """DRAM bytes for a layer's activations. A write that misses is a read too."""
        missing = min(1.0, max(0.0, 2 * (read + written) / self.last_level - 1))
        return int(missing * (read + 2 * written))

    def weight_traffic(self, size: int, passes: int) -> int:
        """Weights are cold in a whole network; a second pass is free only if they stayed."""
        return size if size <= self.last_level * 0.6 else size * passes

    def seconds(self, vector_operations: float, dram_bytes: int) -> float:
        """A plan serves any thread count, so one core and all cores weigh the same.

        Prefetching hides the shorter of arithmetic and memory, but not wholly.
        """
        profile = self.profile
        arithmetic = vector_operations * 2 * profile.lanes / (profile.peak_gflops_per_core * 1e9)
        memory = dram_bytes / (profile.bandwidth_gb_s * 1e9)
        # Without an L3 cache one core all but saturates the memory, and less of the wait is
        # hidden: ncnn's published times on a Pi 4 put it at about a half.
        shared_memory, exposed = (memory / 2, 0.15) if profile.l3_kib else (memory, 0.5)
        if profile.dram_peak_gb_s:
            shared_memory = max(shared_memory, dram_bytes / (profile.dram_peak_gb_s * 1e9))
        alone = _overlapped(arithmetic, memory, exposed)
        together = _overlapped(arithmetic / profile.cores, shared_memory, exposed)
        return (alone + together * profile.cores) / 2


def _overlapped(first: float, second: float, exposed: float) -> float:
    return max(first, second) + exposed * min(first, second)
