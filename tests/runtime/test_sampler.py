"""What the search assumes of Optuna."""

from gbdtlaunch.config.space import read_space
from gbdtlaunch.runtime.training.search.sampler import Sampler, importances

SPACE = read_space({"eta": "0.01:1:log", "max_depth": "2:9", "grow_policy": "depthwise,lossguide"})
OUTSIDE = {"eta": 0.0, "max_depth": None, "grow_policy": "depthwise"}


def run_trials(sampler, numbers):
    trials = []
    for number in numbers:
        if number:
            params = sampler.ask(number, {})
        else:
            sampler.register(number, params := OUTSIDE)
        sampler.tell(number, params["eta"])
        trials.append({"params": params, "value": params["eta"]})
    return trials


def test_the_first_trial_may_lie_outside_the_space_and_the_others_do_not(recwarn):
    first, *others = run_trials(Sampler(SPACE, 12, 0, False, []), range(12))
    assert first["params"] == OUTSIDE
    for trial in others:
        assert 0.01 <= trial["params"]["eta"] <= 1
        assert trial["params"]["max_depth"] in range(2, 10)
    assert not recwarn


def test_a_seed_gives_the_same_trials_and_another_seed_new_ones():
    earlier = run_trials(Sampler(SPACE, 40, 0, False, []), range(3))
    assert run_trials(Sampler(SPACE, 40, 0, False, []), range(3)) == earlier
    later = run_trials(Sampler(SPACE, 40, 1, False, earlier), range(3, 6))
    assert len({trial["params"]["eta"] for trial in earlier + later}) == 6


def test_no_trial_repeats_while_choices_are_untried_also_after_a_restart():
    space = read_space({"max_depth": "3:5", "eta": "0.1,0.2,0.3"})
    for seed in range(5):
        trials = run_trials(Sampler(space, 11, seed, False, []), range(1, 6))
        trials += run_trials(Sampler(space, 11, seed, False, trials), range(6, 11))
        drawn = [(trial["params"]["max_depth"], trial["params"]["eta"]) for trial in trials]
        assert len(set(drawn[:9])) == len(set(drawn)) == 9


def test_the_parameter_that_decides_the_score_is_the_most_important():
    trials = run_trials(Sampler(SPACE, 40, 0, False, []), range(1, 11))
    trials += run_trials(Sampler(SPACE, 40, 1, False, []), range(1, 11))
    trials += run_trials(Sampler(SPACE, 40, 2, False, []), range(1, 11))
    for maximise in (False, True):
        assert next(iter(importances(SPACE, trials, maximise))) == "eta"


def test_values_are_short_unless_their_range_is_narrow():
    space = read_space({"eta": "0.01:1:log", "subsample": "0.9991:0.9992"})
    drawn = [trial["params"] for trial in run_trials(Sampler(space, 40, 0, False, []), range(1, 9))]
    assert all(params["eta"] == float(f"{params['eta']:.3g}") for params in drawn)
    assert len({params["subsample"] for params in drawn}) == 8
    assert all(0.9991 <= params["subsample"] <= 0.9992 for params in drawn)
