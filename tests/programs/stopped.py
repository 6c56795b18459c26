"""python -m programs.stopped RUN FOLDER SIGNAL EVENT PATTERN: a small run that saves at every step.

It gets the signal at the first audit event of that name whose arguments match the pattern.
"""

import os
import re
import signal
import sys

from programs.small_runs import RUNS, generated

from jaxpde.training import loop

name, folder, sent, event, pattern = sys.argv[1:]
pending = [signal.Signals[sent]]


def watch(happening, arguments):
    if happening == event and pending and re.search(pattern, str(arguments)):
        os.kill(os.getpid(), pending.pop())


signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job is born ignoring it
loop.SECONDS_BETWEEN_SAVES, loop._SECONDS_PER_CHUNK = 0, 0
sys.addaudithook(watch)
(RUNS | {"generated": generated})[name](checkpoint_dir=folder)
