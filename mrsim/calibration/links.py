"""The rates of links within racks, across them and to the master, and the CPU that bytes cost."""

import os
from collections.abc import Callable, Iterator, Sequence
from statistics import fmean, median
from typing import IO, Any, NamedTuple

from msgspec.structs import replace

from mrsim.calibration.probes import Prober, ProbeRun, spent_s
from mrsim.cluster.model import CORE, Cluster, Link, Machine
from mrsim.core.names import MAP, REDUCE
from mrsim.jobs.job import Job

ENOUGH_S = 0.5  # of moving data, for one measurement
FIRST_BYTES, MOST_BYTES, CHUNK_BYTES = 1 << 18, 1 << 25, 1 << 16
ALIKE = 1.1  # rates within this ratio of one another are one rate, measured several times


class MeasuredStreams(NamedTuple):
    rates: list[float]  # of each stream, in bytes a second
    cpu_s_per_byte: float  # at each end


def measure_links(prober: Prober, cluster: Cluster) -> tuple[Cluster, float]:
    """The cluster with its links' rates, and the CPU seconds for a byte at each end."""
    racks, costs = cluster.racks(), []
    rates: dict[str, float] = {}
    # In a ring each link carries one stream in each direction. The slower end limits a stream.
    if ring := [p for each in racks.values() if len(each) > 1 for p in _ring(each)]:
        traffic = shuffle_rates(prober, ring)
        costs.append(traffic.cpu_s_per_byte)
        rates = _fastest(ring, traffic.rates)
    uplinks: dict[str, float] = {}
    if len(racks) > 1:
        ring = [pair for a, b in _ring(list(racks.values())) for pair in _side_by_side(a, b)]
        traffic = shuffle_rates(prober, ring)
        costs.append(traffic.cpu_s_per_byte)
        rates = _fastest(ring, traffic.rates) | rates
        for rack in racks:
            streams = list(zip(ring, traffic.rates, strict=True))
            uplinks[rack] = max(
                _together([r for p, r in streams if p[end].rack == rack]) for end in (0, 1)
            )
    if not costs:
        return cluster, 0.0
    rates = _evened(rates)
    machines = tuple(replace(m, link_bytes_per_s=rates[m.name]) for m in cluster.machines)
    cluster = replace(cluster, machines=machines, links=(), oversubscription=1.0)
    sums = {rack: sum(m.link_bytes_per_s for m in each) for rack, each in cluster.racks().items()}
    ratios = set(_evened({rack: sums[rack] / rate for rack, rate in uplinks.items()}).values())
    if len(ratios) > 1:
        links = tuple(Link((rack, CORE), rate) for rack, rate in uplinks.items())
        return replace(cluster, links=links), fmean(costs)
    return replace(cluster, oversubscription=max(ratios, default=1.0)), fmean(costs)


def master_rate(prober: Prober, cluster: Cluster) -> float:
    """The rate at which the master takes output from all workers at once."""
    job = Job(_payload, output_format=_raw, name="probe")

    def send(size: int) -> tuple[ProbeRun, list[float]]:
        probe = prober.run(job, [(m.name, (0, size)) for m in cluster.machines], keep_pairs=False)
        return probe, [spent_s(ended, "write") for ended in probe.finished(MAP)]

    rate = _together(_grow(send)[1])
    offered = sum(link.bytes_per_s for link in cluster.switch_links())
    # If the workers' own links were nearly full, they set this rate, and the master's did not.
    return offered if offered / ALIKE < rate < offered else rate


def shuffle_rates(prober: Prober, pairs: Sequence[tuple[Machine, Machine]]) -> MeasuredStreams:
    """A stream from the first machine of each pair to the second, all at once."""
    job = Job(_payload, _discard, partitioner=_own_partition, name="probe")

    def send(size: int) -> tuple[ProbeRun, list[float]]:
        maps = [(source.name, (n, size)) for n, (source, _) in enumerate(pairs)]
        probe = prober.run(job, maps, [t.name for _, t in pairs], reduce_slots=len(pairs))
        return probe, [spent_s(ended, "shuffle") for ended in probe.finished(REDUCE)]

    probe, rates = _grow(send)
    reduces = probe.finished(REDUCE)
    cpu_s, size = sum(e.worker_cpu_s for e in reduces), sum(e.bytes_in for e in reduces)
    return MeasuredStreams(rates, cpu_s / size / 2)


def _grow(send: Callable[[int], tuple[ProbeRun, list[float]]]) -> tuple[ProbeRun, list[float]]:
    """Send more until it takes long enough to time. Returns each stream's rate."""
    send(CHUNK_BYTES)  # opening the connections can take longer than the transfers
    size = FIRST_BYTES
    while True:
        probe, times_s = send(size)
        longest_s = max(1e-4, *times_s)
        if longest_s > 0.7 * ENOUGH_S or size >= MOST_BYTES:
            return probe, [size / max(1e-4, time_s) for time_s in times_s]
        size = min(MOST_BYTES, int(size * ENOUGH_S / longest_s) // CHUNK_BYTES * CHUNK_BYTES)


def _together(rates: Sequence[float]) -> float:
    """A link's rate, from equal streams that shared it. It was full until the last one ended."""
    return min(rates) * len(rates)


def _ring(members: list[Any]) -> list[tuple[Any, Any]]:
    return list(zip(members, members[1:] + members[:1], strict=True))


def _side_by_side(a: list[Machine], b: list[Machine]) -> list[tuple[Machine, Machine]]:
    return [(a[n % len(a)], b[n % len(b)]) for n in range(max(len(a), len(b)))]


def _fastest(pairs: Sequence[tuple[Machine, Machine]], rates: Sequence[float]) -> dict[str, float]:
    """Each machine's link is at least as fast as any stream that it carried."""
    found: dict[str, float] = {}
    for pair, rate in zip(pairs, rates, strict=True):
        for machine in pair:
            found[machine.name] = max(rate, found.get(machine.name, 0))
    return found


def _evened(values: dict[str, float]) -> dict[str, float]:
    """Values near the median become the median."""
    usual = median(values.values() or [1])
    return {k: usual if usual / ALIKE < v < usual * ALIKE else v for k, v in values.items()}


# These run on the workers.


def _payload(_: int, order: tuple[int, int]) -> Iterator[tuple[int, bytes]]:
    partition, size = order
    chunk = os.urandom(CHUNK_BYTES)
    for number in range(size // CHUNK_BYTES):
        yield partition, number.to_bytes(4) + chunk[4:]  # equal chunks could be stored once


def _own_partition(key: int, reduces: int) -> int:
    return key


def _discard(key: int, values: Sequence[bytes]) -> Iterator[tuple[int, int]]:
    yield key, len(values)


def _raw(pairs: Iterator[tuple[int, bytes]], file: IO[bytes]) -> None:
    file.writelines(chunk for _, chunk in pairs)
