need slurmctld slurmctld
need slurmd slurmd
need scontrol slurm-client
need munged munge
need ip iproute2
