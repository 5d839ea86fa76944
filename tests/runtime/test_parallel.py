"""Streams that threads read ahead."""

from collections import Counter

import pytest

from gbdtlaunch.runtime.util.parallel import chain_ahead


@pytest.mark.parametrize("threads", [1, 2, 5])
def test_streams_are_chained_in_order_whatever_they_hold(threads):
    streams = [[], [None, 0], [], [], [[], 3, 4], [5], []]
    assert list(chain_ahead(map(iter, streams), threads)) == [None, 0, [], 3, 4, 5]


def test_only_one_item_of_each_of_the_first_streams_is_read_ahead():
    read = Counter()

    def stream(number):
        for item in range(100):
            read[number] += 1
            yield item

    chained = chain_ahead(map(stream, range(10)), 3)
    assert [next(chained) for _ in range(5)] == [0, 1, 2, 3, 4]
    chained.close()
    assert read == {0: 6, 1: 1, 2: 1}


def test_a_fault_in_a_later_stream_is_raised_after_the_items_before_it():
    chained = chain_ahead([iter([1, 2]), map(int, ["x"])], 2)
    assert [next(chained), next(chained)] == [1, 2]
    with pytest.raises(ValueError, match="'x'"):
        next(chained)
