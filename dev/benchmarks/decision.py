"""Check sizing advice by simulating the advised fleets with other seeds and for longer."""

import argparse
import tempfile
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from pathlib import Path

from tests.advice import FACTORS, KINDS, Followed, decide, follow, generated


def check(kind: str, number: int) -> list[Followed]:
    """Test the recommended fleet of a generated scenario, and its best fleet without tiers."""
    with tempfile.TemporaryDirectory() as folder:
        decision = decide(generated(kind, number, Path(folder)))
        options = []
        for option in (decision["recommended"], decision["without_tiers"]):
            if option and option not in options:
                options.append(option)
        results = [follow(option, decision["margin"]) for option in options]
    fleets = (
        f"{option['replicas']} {option['tiers']} {result}"
        for option, result in zip(options, results, strict=True)
    )
    print(f"{kind} {number}: {'; '.join(fleets)}", flush=True)
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--each", type=int, default=5, help="scenarios of each kind")
    cases = list(product(KINDS, range(parser.parse_args().each)))
    with ProcessPoolExecutor() as pool:
        jobs = [pool.submit(check, kind, number) for kind, number in cases]
        results = [result for job in jobs for result in job.result()]
    print(f"{sum(result.holds for result in results)} of {len(results)} fleets met the SLO.")
    failing = Counter(result.fewer_fails_at for result in results if result.fewer_fails_at != 0)
    for factor in (*FACTORS, None):
        outcome = f"first missed it at {factor:g} times the traffic" if factor else "still met it"
        print(f"With a replica fewer, {failing[factor]} of {failing.total()} {outcome}.")


if __name__ == "__main__":
    main()
