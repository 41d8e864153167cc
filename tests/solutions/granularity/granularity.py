"""Each wave costs a start-up, and the last task leaves the others waiting for part of a wave."""


def choose(situation):
    s = situation
    slow_share = s.slow_machines / s.machines
    pace = 1 - slow_share * (1 - s.slow_speed)  # of the cluster, against a healthy one

    def tasks(work_s, slots, spread, most):
        def time_s(waves):
            task_s = work_s / (waves * slots)
            even_s = waves * (s.task_startup_s + task_s / pace)
            slow_s = s.task_startup_s + task_s / s.slow_speed
            tail_s = 1.5 * spread * task_s + (0.5 * slow_s if s.slow_machines and waves > 1 else 0)
            return max(even_s + tail_s, slow_s * (1 + spread))

        return slots * min(range(1, min(20, most // slots) + 1), key=time_s)

    reduce_s = s.input_mb * s.shuffle_ratio * s.reduce_s_per_mb
    return (
        tasks(s.input_mb * s.map_s_per_mb, s.machines * s.map_slots, s.split_spread, 1000),
        tasks(reduce_s, s.machines * s.reduce_slots, 0, 100),
    )
