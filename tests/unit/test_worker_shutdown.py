"""No worker or container outlives the process, whatever the timing."""

import threading
from contextlib import suppress

import pytest
from docker.errors import APIError, NotFound

from harness.errors import UnavailableError
from harness.recipe.model import Limits
from harness.runners import docker, worker


class FakeChannel:
    is_closed = False

    def send(self, data):
        pass

    def close(self):
        self.is_closed = True


def test_stopping_closes_a_worker_that_is_still_starting(monkeypatch):
    monkeypatch.setattr(worker, "_stop_requested", stop_requested := threading.Event())
    monkeypatch.setattr(worker, "_open_channels", set())
    channel, is_starting = FakeChannel(), threading.Event()

    def create_channel():
        is_starting.set()
        stop_requested.wait()
        threading.Event().wait(0.05)
        return channel

    def start_worker():
        with suppress(UnavailableError):
            worker.Worker(create_channel, Limits())

    thread = threading.Thread(target=start_worker)
    thread.start()
    is_starting.wait()
    worker.stop_all_workers()
    was_closed = channel.is_closed
    thread.join()
    assert was_closed
    with pytest.raises(UnavailableError):
        worker.Worker(pytest.fail, Limits())


@pytest.mark.parametrize("last_error", [None, NotFound("no such container")])
def test_container_removal_is_repeated_until_the_container_is_gone(last_error):
    errors = [APIError("could not kill running container"), APIError("already in progress"), last_error]

    class FailingEngine:
        def remove_container(self, container, force):
            if error := errors.pop(0):
                raise error

    docker._remove_container(FailingEngine(), "id")
    assert errors == []
