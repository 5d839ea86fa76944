from unittest.mock import Mock

import pytest

from gbdtlaunch.runtime.util.retrying import poll, retry

PATIENT, HASTY = {"seconds": 600, "pause": 0}, {"seconds": -1, "pause": 0}


def test_a_call_is_repeated_until_it_succeeds():
    assert retry(Mock(side_effect=[OSError, TimeoutError, 0]), OSError, **PATIENT) == 0


def test_the_error_is_raised_when_time_is_up():
    with pytest.raises(OSError, match="first"):
        retry(Mock(side_effect=[OSError("first"), 1]), OSError, **HASTY)


@pytest.mark.parametrize("final", [ValueError("final"), OSError("final")])
def test_an_error_of_another_type_or_one_that_is_ruled_out_is_raised_at_once(final):
    call = Mock(side_effect=[OSError("passing"), final, 1])
    with pytest.raises(type(final), match="final"):
        retry(call, OSError, **PATIENT, when=lambda error: "passing" in str(error))


def test_polling_gives_the_first_true_result_or_the_last_one():
    assert poll(Mock(side_effect=[None, [], "found"]), **PATIENT) == "found"
    assert poll(Mock(side_effect=[[], "late"]), **HASTY) == []
