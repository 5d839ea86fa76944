import json

from gbdtlaunch.backends.sagemaker.monitoring.cloudwatch import Line
from gbdtlaunch.backends.sagemaker.monitoring.log_parser import STATUS_PREFIX, parse_logs
from gbdtlaunch.runtime.run_directory import TRIAL_PREFIX, Report


def test_a_report_that_lags_behind_the_log_takes_no_trial_away():
    trials = [{"number": number} for number in range(3)]
    report = vars(Report(rank=0, pid=1, trials=trials[:1]))
    status = {"reports": [report], "restarts": [], "outcome": None}
    texts = [*(TRIAL_PREFIX + json.dumps(t) for t in trials), STATUS_PREFIX + json.dumps(status)]
    parsed = parse_logs([Line(0, text, 0.0) for text in texts])
    assert list(parsed.trials.values()) == trials
