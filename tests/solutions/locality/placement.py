"""Look ahead: take the maps that others would reach last, and read from afar only if it pays."""

from collections import Counter
from statistics import median

FAR_WORTH_MAPS = 6  # a read across racks pays if the holder has this much to do first
PRIOR_MAPS = 0.5  # so that a worker's first seconds do not decide its pace


class Placement:
    def place(self, view, slots):
        holders, rack = view.job.holders, view.rack
        idle = view.idle_maps(limit=view.job.maps)
        done = {worker: view.work_done(worker) + PRIOR_MAPS for worker in view.workers()}
        usual = median(done.values())
        # Each idle map is a share of the work that waits for each of its holders.
        backlog = Counter()
        for index in idle:
            for holder in holders(index):
                backlog[holder] += 1 / len(holders(index))

        def wait(index, worker):
            """How long until another holder would get to it, in maps of a usual worker."""
            others = (h for h in holders(index) if h != worker and h in done)
            return min(((backlog[h] + 1) * usual / done[h] for h in others), default=float("inf"))

        def is_slow(worker):
            return done.get(worker, 0) < 0.55 * usual

        def pays_from_afar(index, worker):
            stuck = all(map(is_slow, holders(index))) or wait(index, worker) > FAR_WORTH_MAPS
            return stuck and not is_slow(worker)

        if len(idle) < view.slots("map"):  # the rest will be done before a slow worker is
            slots = [worker for worker in slots if not is_slow(worker)]
        levels = (
            lambda index, worker: worker in holders(index) or not holders(index),
            lambda index, worker: rack(worker) in map(rack, holders(index)),
            pays_from_afar,
        )
        for suits in levels:
            empty = []
            for worker in slots:
                if not (choices := [index for index in idle if suits(index, worker)]):
                    empty.append(worker)
                    continue
                index = max(choices, key=lambda index: wait(index, worker))
                idle.remove(index)
                for holder in holders(index):
                    backlog[holder] -= 1 / len(holders(index))
                yield index, worker
            slots = empty
