"""Tries each case of one module under caps, and prints what came of it."""

import json
import os
import resource
import sys
import warnings
from importlib import import_module

import jaxsim

MEMORY, SECONDS = 2 << 30, 60  # for all the cases together; seconds are of processor time

cases = import_module(f"tests.bad_input.{sys.argv[1]}").CASES
resource.setrlimit(resource.RLIMIT_DATA, (MEMORY, MEMORY))
resource.setrlimit(resource.RLIMIT_CPU, (SECONDS, SECONDS))
warnings.simplefilter("error", RuntimeWarning)
os.chdir(sys.argv[2])
for name, (case, _) in cases.items():
    try:
        case()
        outcome = ("accepted", "")
    except Exception as error:
        is_refusal = isinstance(error, jaxsim.InputError)
        outcome = ("refused" if is_refusal else type(error).__name__, str(error))
    print(json.dumps([name, *outcome]), flush=True)
