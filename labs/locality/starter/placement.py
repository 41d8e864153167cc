"""Your placement policy. README.md describes `view`, and what earns points."""


class Placement:
    def place(self, view, slots):
        """Yield (map index, worker) pairs. `slots` names a worker once for each free slot."""
        raise NotImplementedError(
            "Start with stage 1 of README.md: in `place`, in placement.py, yield an idle map for "
            "each worker in `slots`."
        )
