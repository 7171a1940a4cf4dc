"""Functions for a worker to call. It imports this module, so this imports little."""

import os
import sys
import time
import warnings


def loaded_modules(_):
    return {name.partition(".")[0] for name in sys.modules}


def pid(_):
    return os.getpid()


def warn(message):
    warnings.warn(message, FutureWarning, stacklevel=1)


def crash(_):
    os._exit(1)


def divide(divisor):
    return 1 / divisor


def hold(megabytes):
    held = b"x" * (megabytes << 20)
    time.sleep(60)
    return len(held)


def spin(_):
    while True:
        pass


def ask_for_ever(_, lent):
    while True:
        lent.append(os.getpid())
