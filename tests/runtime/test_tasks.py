import asyncio
import subprocess
import sys

import pytest

from mesh.protocol.sockets import frames
from mesh.runtime import tasks
from mesh.runtime.consumer import FrameConsumer
from tests.support.basics import TIMEOUT


async def fail():
    raise ValueError("broken")


async def await_something_cancelled():
    (future := asyncio.Future()).cancel()
    await future


async def just_return():
    pass


@pytest.mark.parametrize("ending", [fail, await_something_cancelled, just_return])
def test_a_loop_that_ends_is_logged_and_started_again_until_its_owner_cancels_it(ending, monkeypatch, caplog):
    monkeypatch.setattr(tasks, "_RESTART_SECONDS", 0)

    async def scenario():
        owner, starts = tasks.Tasks(), []

        async def loop():
            starts.append(asyncio.current_task())
            if len(starts) == 3:
                owner.cancel()
                await asyncio.Event().wait()
            await ending()

        owner.keep_running(loop)
        await asyncio.sleep(0)
        await asyncio.wait(starts[:1], timeout=TIMEOUT)
        assert len(starts) == 3 and starts[0].cancelled()

    asyncio.run(scenario())
    assert caplog.text.count("loop has ended; starting it again") == 2


@pytest.mark.parametrize("ending", [fail, await_something_cancelled])
def test_repeated_work_outlives_a_bad_round(ending, caplog):
    async def scenario():
        rounds = asyncio.Queue()
        tasks.Tasks().start(tasks.every(0, lambda: rounds.put_nowait(None) or ending()))
        for _ in range(3):
            await asyncio.wait_for(rounds.get(), TIMEOUT)

    asyncio.run(scenario())
    assert "Unexpected failure" in caplog.text


def test_a_connection_that_can_no_longer_send_is_closed(caplog):
    async def scenario():
        consumer, sent = FrameConsumer(), asyncio.Queue()
        tasks.Tasks().start(consumer({}, asyncio.Queue().get, sent.put))
        consumer.emit(frames.Malformed("", "half a pair, which cannot be encoded: \ud83d", {}))
        assert (await asyncio.wait_for(sent.get(), TIMEOUT))["type"] == "websocket.close"

    asyncio.run(scenario())
    assert "A background task failed" in caplog.text


def run_python(script):
    return subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=TIMEOUT, check=False)


@pytest.mark.processes
def test_a_writer_that_fails_ends_its_process():
    ended = run_python("""
import asyncio
from mesh.runtime.group_commit import GroupCommitter

async def main():
    GroupCommitter("test writer", lambda jobs: 1 / 0).submit("job")
    await asyncio.Event().wait()

asyncio.run(main())
""")
    assert ended.returncode and "The test writer has failed" in ended.stderr and "ZeroDivisionError" in ended.stderr


@pytest.mark.processes
def test_a_thread_that_never_ends_does_not_keep_a_stopping_process():
    ended = run_python("""
import threading
from concurrent.futures import ThreadPoolExecutor
from mesh.runtime.processes import end_within

ThreadPoolExecutor().submit(threading.Event().wait)
end_within(0.1)
""")
    assert ended.returncode == 1 and "has not stopped" in ended.stderr
