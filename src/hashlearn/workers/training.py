"""Training on this machine: in this process, or with as many as `--workers` asks for."""

from hashlearn.jobs import training
from hashlearn.jobs.job import Job, Trained


def train(job: Job) -> Trained:
    if (workers := job.settings.workers or 1) == 1:
        return training.train(job)
    from hashlearn.workers.local import train_with_workers

    return train_with_workers(job, workers)
