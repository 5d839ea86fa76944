"""Runs a plan's one worker in the test's own process, which spares it a second of imports."""

import xgboost

from gbdtlaunch.runtime.job import Job
from gbdtlaunch.runtime.run_directory import RunDirectory
from gbdtlaunch.runtime.supervise.reporter import Reporter
from gbdtlaunch.runtime.training.worker import run_worker


def run_in_process(plan):
    """The worker's report, and its model."""
    job = Job.from_dict(plan.request)
    reporter = Reporter(directory := RunDirectory(job.storage), 0)
    try:
        reporter.event("started")
        run_worker(job, 0, directory, reporter)
    finally:
        reporter.close()
    return directory.read_report(0), xgboost.Booster(model_file=directory.model)
