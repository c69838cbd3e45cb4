"""A differential campaign: seeded random cases for every solver, against brute force, certificates and the peers.

    NUMBA_BOUNDSCHECK=1 python -m tests.campaign --cases 100000 --seed 0

A case depends on its family and its seed alone, so `--family NAME --seed S --cases 1` repeats it with a traceback.
"""

import argparse
import contextlib
import faulthandler
import fnmatch
import sys
import time
import traceback
from collections import Counter, defaultdict

from tests.campaign.families import FAMILIES, run_case, schedule
from tests.campaign.peers import dismiss

HANG = 600  # seconds, with room for compiling
OUTCOMES = "passed", "refused", "skipped", "failed"


def outcome_of(name, seed, in_full):
    try:
        return run_case(name, seed) or "passed"
    except Exception as error:
        place = traceback.extract_tb(error.__traceback__)[-1]
        print(f"FAILED --family {name} --seed {seed}: {place.name}:{place.lineno} {error!r:.200}", flush=True)
        if in_full:
            traceback.print_exc()
        return "failed"


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.campaign", description=__doc__.splitlines()[0])
    parser.add_argument("--cases", type=int, default=100_000, help="how many, shared among the families")
    parser.add_argument("--seed", type=int, default=0, help="each family's first seed")
    parser.add_argument("--family", nargs="+", default=["*"], help="names or patterns, such as 'network/*'")
    parser.add_argument("--verbose", action="store_true", help="name each case first, to find one that crashes")
    options = parser.parse_args()
    names = [name for name in FAMILIES if any(fnmatch.fnmatchcase(name, pattern) for pattern in options.family)]
    if not names:
        parser.error(f"no such family; choose from {', '.join(FAMILIES)}")
    outcomes, seconds = defaultdict(Counter), Counter()
    faulthandler.enable()
    with contextlib.suppress(KeyboardInterrupt):  # the counts so far are still worth printing
        for name, seed in schedule(names, options.cases, options.seed):
            if options.verbose:
                print(f"--family {name} --seed {seed}", flush=True)
            faulthandler.dump_traceback_later(HANG, exit=True)
            start = time.process_time()
            outcomes[name][outcome_of(name, seed, options.cases == 1)] += 1
            seconds[name] += time.process_time() - start
    faulthandler.cancel_dump_traceback_later()
    dismiss()
    outcomes["all"], seconds["all"] = sum(outcomes.values(), Counter()), seconds.total()
    print(f"{'family':24}", *(f"{column:>8}" for column in ("cases", *OUTCOMES, "seconds")))
    for name in (*names, "all"):
        counts = outcomes[name].total(), *(outcomes[name][outcome] for outcome in OUTCOMES), round(seconds[name])
        print(f"{name:24}", *(f"{count:8}" for count in counts))
    return outcomes["all"]["failed"] > 0 or outcomes["all"].total() < options.cases


if __name__ == "__main__":
    sys.exit(main())
