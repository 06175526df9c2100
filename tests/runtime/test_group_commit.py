import asyncio
import threading
from types import SimpleNamespace

from mesh.runtime import group_commit


def test_the_loop_commits_only_while_commits_are_quick(monkeypatch):
    """A job is the seconds that its commit takes."""
    clock, on_the_loop = [0], []
    monkeypatch.setattr(group_commit, "time", SimpleNamespace(monotonic=lambda: clock[0]))

    async def scenario():
        reported = asyncio.Queue()

        def commit(jobs):
            clock[0] += sum(jobs)
            on_the_loop.append(threading.current_thread() is loops_thread)
            return lambda: reported.put_nowait(jobs)

        loops_thread, committer = threading.current_thread(), group_commit.GroupCommitter("test", commit, 5)
        for jobs in ([1], [1, 2], [9], [9], [1], [1]):
            for job in jobs:
                committer.submit(job)
            assert await reported.get() == jobs

    asyncio.run(scenario())
    assert on_the_loop == [False, True, True, False, False, True]
