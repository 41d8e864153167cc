"""How the master starts a supervisor on each machine.

launchers, slurm    the command for a host: on this machine, through ssh, or through srun
hosts               the hosts file
launch              such a command while it runs
head_start          local ones that `mrsim run` starts before it has loaded the rest
"""
