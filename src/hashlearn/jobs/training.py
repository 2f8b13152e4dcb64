"""Training, as the command and the estimators both do it: which solver a job is for."""

from hashlearn.arrays import release_spare_memory
from hashlearn.errors import InputError
from hashlearn.jobs.job import Job, Trained


def train(job: Job) -> Trained:
    """Each solver is imported when it is needed, so that none pays for the start-up of another."""
    try:
        if job.settings.kernel is not None or (job.resume is not None and job.resume.plan.solver == "kernel"):
            from hashlearn.jobs.kernel.training import train_kernel

            return train_kernel(job)
        refuse_misfits(job)
        if job.solver == "online":
            from hashlearn.jobs.online.training import train_online

            return train_online(job)
        from hashlearn.jobs.hybrid.training import train_hybrid

        return train_hybrid(job)
    finally:
        release_spare_memory()


def refuse_misfits(job: Job) -> None:
    settings = job.settings
    if settings.budget is not None or settings.update == "voted-perceptron":
        raise InputError(f"{'--budget' if settings.budget else '--update voted-perceptron'} needs --kernel")
    only_online: dict[str, object] = {"--resume": job.resume, "--save-every": job.saving}
    unfit: dict[str, dict[str, object]] = {
        "hybrid": only_online,
        "lbfgs": only_online
        | {"--hogwild": settings.hogwild or None, "--update": settings.update, "--rate": settings.rate},
        "online": {"--tol": settings.tol, "--checkpoint": job.checkpoint},
    }
    for name, value in unfit[job.solver].items():
        if value is not None:
            reason = "" if settings.solver else f", which {job.implies_online} implies"
            raise InputError(f"{name} does not work with --solver {job.solver}{reason}")
    if job.saving and ((settings.passes or 1) > 1 or job.cache_folder or job.validation):
        raise InputError(
            "--save-every is for one pass over a stream; it does not work with --passes, --cache or --validate"
        )
