#!/bin/bash
# One job of a sweep for each task of a SLURM array:
#
#   count=$(batch-rl sweep my_sweep.toml --count)
#   sbatch --array=0-$((count - 1)) examples/sweep.sbatch my_sweep.toml --data_dir=data --base_dir=runs
#
# Submit it again to continue. When all have finished, `batch-rl sweep` with the same arguments
# only writes the report.

#SBATCH --job-name=batch_rl
#SBATCH --gpus=1
#SBATCH --cpus-per-task=4
#SBATCH --mem=16G
#SBATCH --time=24:00:00
#SBATCH --requeue
# A minute's warning is enough for a checkpoint.
#SBATCH --signal=B:TERM@60

# Without --require_gpu, a node with broken CUDA would train on its CPU for days.
exec batch-rl sweep "$@" --require_gpu --index="$SLURM_ARRAY_TASK_ID"
