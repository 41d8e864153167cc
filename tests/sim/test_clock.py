"""Alarms share SimPy's queue with the events of processes."""

from mrsim_sim.clock import Clock


def test_alarms_and_processes_take_their_turns_on_one_clock():
    env, seen = Clock(), []

    def note(what):
        seen.append((env.now, what))

    def process(name):
        yield env.timeout(1)
        note(name)

    def start_another(_):
        env.process(process("started by an alarm"))
        env.after(1, note, "set before that one waits")
        env.before_moving_on = lambda: note("last word")

    env.process(process("process"))
    env.after(1, note, "alarm")
    env.cancel(env.after(1, note, "cancelled"))
    env.after(1, start_another)
    env.run_while(lambda: len(seen) < 5)
    assert seen == [
        (1, "alarm"),
        (1, "process"),
        (1, "last word"),
        (2, "set before that one waits"),
        (2, "started by an alarm"),
    ]
