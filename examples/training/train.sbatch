#!/bin/bash
# The usual torchrun batch script, with one word changed. Before sbatch, export
# FLEETHEALTH_SERVER, FLEETHEALTH_PIN and FLEETHEALTH_TOKEN.
#SBATCH --nodes=4
#SBATCH --ntasks-per-node=1
#SBATCH --no-kill
# When one of its nodes needs a repair, the job commits a checkpoint and is requeued.
#SBATCH --comment=fleethealth --requeue --open-mode=append

srun --kill-on-bad-exit=0 fleethealth run \
  --nnodes "2:$SLURM_JOB_NUM_NODES" --nproc_per_node auto --max_restarts 3 \
  --rdzv_id "$SLURM_JOB_ID" --rdzv_backend c10d --rdzv_endpoint "$(hostname):29500" \
  train.py --store /shared/checkpoints
