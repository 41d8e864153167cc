"""What a task did, and what that costs in simulated time."""

from msgspec import Struct


class Receipt(Struct, frozen=True, kw_only=True, gc=False):
    """One attempt's records and bytes, in and out."""

    records_in: int = 0
    bytes_in: int = 0
    records_emitted: int = 0  # by the user's function, before any combiner
    records_out: int = 0
    bytes_out: int = 0
    partition_bytes: tuple[int, ...] = ()  # a map's R partitions, back to back in its file
    digest: str = ""  # of a map's output: equal outputs have equal digests
    counters: dict[str, int] = {}
    skipped: tuple[str, ...] = ()  # where each skipped bad record lies
    has_files: bool = False  # whether the attempt left a RESULT folder to commit


class Cost(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A job's CPU seconds on a core of speed 1. The defaults are near a Python word count's."""

    map_s_per_byte: float = 1e-8
    map_s_per_record: float = 5e-7
    map_s_per_pair: float = 2e-7
    map_s_per_byte_out: float = 1e-8
    reduce_s_per_byte: float = 1e-8
    reduce_s_per_record: float = 3e-7
    reduce_s_per_pair: float = 1e-6
    # These do not grow with `scale`.
    map_s_per_task: float = 0.0
    map_s_per_partition: float = 0.0  # for each one that is not empty
    reduce_s_per_task: float = 0.0
    reduce_s_per_map: float = 0.0
    waiting_share: float = 0.0  # of all these seconds, that in which the job leaves its core free
    crowding: float = 0.0  # the share more that they take on a shared core, for its lost caches

    def map_fixed_s(self, receipt: Receipt) -> float:
        sizes, each_s = receipt.partition_bytes, self.map_s_per_partition
        return self.map_s_per_task + (each_s and each_s * (len(sizes) - sizes.count(0)))

    def reduce_fixed_s(self, maps: int) -> float:
        return self.reduce_s_per_task + maps * self.reduce_s_per_map

    def map_s(self, receipt: Receipt) -> float:
        return (
            receipt.bytes_in * self.map_s_per_byte
            + receipt.records_in * self.map_s_per_record
            + receipt.records_emitted * self.map_s_per_pair
            + receipt.bytes_out * self.map_s_per_byte_out
        )

    def reduce_s(self, receipt: Receipt) -> float:
        return (
            receipt.bytes_in * self.reduce_s_per_byte
            + receipt.records_in * self.reduce_s_per_record
            + receipt.records_emitted * self.reduce_s_per_pair
        )
