import threading

import pytest

from lookalike.compute.threads import parallel


@pytest.mark.parametrize(("items", "each"), [(1, 4), (2, 2), (4, 1), (9, 1)])
def test_nested_work_shares_the_threads_and_leaves_progress_to_the_caller(items, each):
    told = []

    def outer(_):
        together = threading.Barrier(each, timeout=30)

        def inner(_):
            together.wait()
            return threading.get_ident()

        return len(set(parallel(inner, range(8), 4, lambda *_: told.append(threading.get_ident()))))

    assert list(parallel(outer, range(items), 4)) == [each] * items
    assert set(told) <= {threading.get_ident()}
