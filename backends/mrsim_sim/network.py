"""The cluster's graph as resources, one for each direction of each link."""

from itertools import pairwise

import networkx as nx

from mrsim.cluster.model import Cluster
from mrsim_sim.flows import Resource


class Network:
    def __init__(self, cluster: Cluster) -> None:
        graph = cluster.graph()
        self.links = {
            (a, b): Resource((a, b), edge["bytes_per_s"])
            for u, v, edge in graph.edges(data=True)
            for a, b in ((u, v), (v, u))
        }
        self._racks = {machine.name: machine.rack for machine in cluster.machines}
        graph.remove_nodes_from(self._racks)
        self._switches = graph
        self._between: dict[tuple[str, str], list[Resource]] = {}

    def machine_links(self, machine: str) -> tuple[Resource, Resource]:
        """Up to its rack's switch, and down."""
        rack = self._racks[machine]
        return self.links[machine, rack], self.links[rack, machine]

    def route(self, source: str, target: str) -> list[Resource]:
        """The links from one machine to another, by the fewest hops."""
        if source == target:
            return []
        racks = self._racks[source], self._racks[target]
        if racks not in self._between:
            hops = pairwise(nx.shortest_path(self._switches, *racks))
            self._between[racks] = [self.links[hop] for hop in hops]
        return [self.links[source, racks[0]], *self._between[racks], self.links[racks[1], target]]

    def carried(self) -> tuple[tuple[str, str, float], ...]:
        return tuple(
            (*link.name, round(link.carried)) for link in self.links.values() if link.carried
        )
