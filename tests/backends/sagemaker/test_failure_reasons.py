"""A failed job's reason gives the cause and the remedy, and never a piece of a traceback."""

import pytest

from gbdtlaunch import Run
from gbdtlaunch.backends.sagemaker.monitoring import results
from gbdtlaunch.backends.sagemaker.monitoring.failures import failure_reason, last_error
from tests.backends.sagemaker.fake.job import Faults
from tests.backends.sagemaker.test_sagemaker_runs import failure

# XGBoost 3.0 ends this line with a colon and a space.
HEADING = "xgboost.core.XGBoostError: [09:06:44] /workspace/src/collective/result.cc:78: "
STACK = "Stack trace:\n  [bt] (0) libxgboost.so(+0x2c1a8c) [0x7f91e6ec1a8c]"
LOST_PEER = f"{HEADING}\n- [allreduce.cc:39|09:06:44]: Ring allreduce failed.\n{STACK}"
TIMED_OUT = LOST_PEER.replace("Stack", "- [poll.h:208|09:06:44]: Poll timeout:10 seconds.\nStack")
BAD_LABEL = f"{HEADING}\nlabel must be in [0,1] for logistic regression\n{STACK}"
HARMLESS = "WARNING: Failed to connect to:algo-1:9099 Error: \n- [socket.h:79|09:06:44]: refused"
CUT = 'AlgorithmError: framework error: \nTraceback (most recent call last):\n  File "/minico'


def reason(reported, *logs):
    errors = {rank: last_error(log.splitlines()) for rank, log in enumerate(logs)}
    return failure_reason(reported, {rank: e for rank, e in errors.items() if e}, False)


@pytest.mark.slow
def test_a_lagging_host_is_explained(aws):
    aws.fake.faults = Faults(lagging_host=1)
    said = failure()["reason"]
    assert said.startswith("algo-1 waited 3 s for another host")
    assert "Use --mode script" in said
    assert "Poll timeout" not in aws.job.described["FailureReason"]


@pytest.mark.slow
def test_the_cause_replaces_a_cut_traceback_once_the_logs_arrive(aws, monkeypatch):
    aws.fake.faults = Faults(crashing_host=0, late_logs=True)
    status = failure(instances=1)
    assert "looks again" in status["reason"]
    assert "File" not in status["reason"]
    aws.job.release_logs()
    monkeypatch.setattr(results, "RECOLLECT_SECONDS", 0)
    assert "label must be in [0, num_class). Choose" in Run(status["run"]).to_dict()["reason"]


def test_a_cause_on_the_next_line_is_shown_and_outranks_the_peers_errors():
    assert reason(CUT, TIMED_OUT, HARMLESS, BAD_LABEL) == (
        "algo-3: XGBoostError: label must be in [0,1] for logistic regression. "
        "Choose a task and an objective that suit the labels."
    )


@pytest.mark.parametrize(
    ("reported", "logs", "cause", "remedy"),
    [
        (CUT, [LOST_PEER, TIMED_OUT], "algo-2 waited 10 s", "--mode script"),
        (CUT, ["BrokenPipeError: [Errno 32] Broken pipe"], "algo-1 lost contact", "--mode script"),
        (CUT, [LOST_PEER], "algo-1 lost contact", "Ring allreduce failed"),
        (CUT, [HARMLESS], "the container failed", "looks again"),
        (CUT, ["  what():  std::bad_alloc"], "algo-1: what()", "more instances"),
        (CUT, ["OSError: [Errno 28] No space left on device"], "algo-1: OSError", "was full"),
        (f"{CUT}\nUserError: Extraneous hyperparameter found: x", [], "UserError", "Correct that"),
        ("ClientError: Please use an instance type with more memory", [TIMED_OUT], "Cli", "larger"),
        ("ClientError: Data download failed: 403 Forbidden", [], "ClientError", "execution role"),
        ("InternalServerError: We encountered an internal error.", [], "Internal", "Resume"),
    ],
)
def test_each_kind_of_failure_has_its_cause_and_remedy(reported, logs, cause, remedy):
    said = reason(reported, *logs)
    assert said.startswith(cause)
    assert remedy in said
    assert not any(noise in said for noise in ("\n", "Traceback", "[bt]", ".cc:"))
