"""The device that a job trains on."""

from batch_rl import backend
from batch_rl.backend import Device
from batch_rl.launch.jobs import AnyJob
from batch_rl.util import console
from batch_rl.util.errors import BatchRLError


def select(job: AnyJob) -> Device:
    device = _requested(job)
    if job.agent.precision == "bfloat16" and not device.has_fast_bfloat16:
        console.warn(
            f"with {backend.title()}, this device ({device.description}) has no fast bfloat16, so "
            "precision = 'float32' would train faster."
        )
    if getattr(job.runner, "vectorize_seeds", None) and not backend.can_vectorize():
        console.warn("vectorize_seeds needs KERAS_BACKEND=jax, so the seeds take turns.")
    return device


def describe(job: AnyJob, device: Device) -> str:
    return f"{backend.title()} in {job.agent.precision} on {device.description}"


def _requested(job: AnyJob) -> Device:
    requested = (job.agent.tf_device or "/gpu:0").lower()
    if "cpu" in requested:
        if job.require_gpu:
            raise BatchRLError(f"--require_gpu contradicts tf_device = {job.agent.tf_device!r}.")
        return backend.select_device(None)

    device = backend.select_device(int(requested.rpartition(":")[2].replace("*", "0")))
    if not device.is_gpu and job.require_gpu:
        raise BatchRLError(
            f"--require_gpu is set, but {backend.title()} finds no {requested}. It needs an NVIDIA "
            "driver and the gpu extra (pip install '.[gpu]'). TF_CPP_MIN_LOG_LEVEL=0 shows its "
            "reasons."
        )
    if not device.is_gpu and job.agent.tf_device:
        console.warn(f"tf_device is {job.agent.tf_device!r}, which is not there. Using the CPU.")
    return device
