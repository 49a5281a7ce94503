"""Work for a second process, which can run only what it can import."""

import os
import signal


def numbers(most, then=None):
    yield from range(most)
    if then:
        then(1)


def own_pid():
    yield os.getpid()


def hangs():
    yield "begun"
    signal.pause()
