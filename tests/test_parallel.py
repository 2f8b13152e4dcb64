import itertools
import threading

import pytest

from hashlearn.parallel import ordered_map

PATIENCE = 30  # seconds; only a failing test waits this long
every_mode = pytest.mark.parametrize(
    ("threads", "may_stall"), [(1, False), (1, True), (2, False), (8, False), (8, True)]
)


@every_mode
def test_results_come_in_order(threads, may_stall):
    for count in 0, 1, 500:
        assert list(ordered_map(str, range(count), threads, may_stall=may_stall)) == list(map(str, range(count)))


def test_a_slow_item_is_not_overtaken():
    third_done = threading.Event()

    def work(item):
        assert item != 0 or third_done.wait(PATIENCE)
        if item == 2:
            third_done.set()
        return item

    assert list(ordered_map(work, range(9), 2)) == list(range(9))


@every_mode
@pytest.mark.parametrize("where", ["work", "items"])
@pytest.mark.parametrize("error", [ValueError, KeyboardInterrupt])
def test_an_error_waits_its_turn_and_an_interruption_arrives(threads, may_stall, where, error):
    def check(item):
        if item >= 5:
            raise error(item)
        return item

    work, items = (check, range(99)) if where == "work" else (int, map(check, range(99)))
    results, found = ordered_map(work, items, threads, may_stall=may_stall), []
    with pytest.raises(error) as raised:
        found.extend(results)
    assert error is KeyboardInterrupt or (found, raised.value.args) == ([0, 1, 2, 3, 4], (5,))
    assert list(results) == []


def test_work_cannot_end_the_items_by_accident():
    with pytest.raises(RuntimeError):
        list(ordered_map(next, [iter(())], 2))


@every_mode
@pytest.mark.parametrize("closing", [True, False])
def test_leaving_early_reads_little_and_ends_the_threads(threads, may_stall, closing):
    before, items = set(threading.enumerate()), itertools.count()
    results = ordered_map(int, items, threads, may_stall=may_stall)
    assert next(results) == 0
    started = set(threading.enumerate()) - before
    if closing:
        results.close()
    else:
        del results
    for thread in started:
        thread.join(PATIENCE)
        assert not thread.is_alive()
    assert next(items) <= threads + 4


def test_what_has_arrived_is_delivered_and_maps_close_while_their_source_stalls():
    stalled, released, worked = threading.Event(), threading.Event(), []

    def source():
        yield 1
        stalled.set()
        released.wait(PATIENCE)
        yield 2

    before = set(threading.enumerate())
    reading = ordered_map(int, source(), 1)
    learning = ordered_map(worked.append, reading, 2, may_stall=True)
    next(learning)
    assert stalled.wait(PATIENCE)
    learning.close()
    reading.close()
    released.set()
    for thread in set(threading.enumerate()) - before:
        thread.join(PATIENCE)
    assert worked == [1]
