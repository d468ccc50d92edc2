from threadpoolctl import threadpool_info, threadpool_limits

from pdeinfer.numerics import one_thread, threads_for


def counts():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


def test_only_large_work_gets_threads_and_the_setting_comes_back():
    with threadpool_limits(2, "blas"):
        with one_thread():
            with threads_for(1e3):
                assert counts() == {1}
            with threads_for(1e12):
                assert counts() == {2}
        assert counts() == {2}
