"""The forward solver's convergence on varied cases, and its speed and agreement beside peers.

    pip install freegsnke openfusiontoolkit
    python benchmarks/forward.py [--grid 129] [--cases 1000] [--peer-cases 40]

Times are CPU seconds of one thread. The tables go to stderr, because the peers fill stdout.
"""

import argparse
import sys
import time
from functools import partial

import numpy as np
from forward_cases import draw_cases
from forward_peers import Blindfit, FreeGSNKE, TokaMaker
from threadpoolctl import threadpool_limits

from blindfit.machine import BUILT_IN, load_machine

TOLERANCE = 1e-5
# Answers further apart than this share of the flux from axis to boundary are different equilibria.
OTHER_BRANCH = 0.05
PEERS = {
    "FreeGSNKE": FreeGSNKE,
    "TokaMaker, coarse mesh": partial(TokaMaker, cells=3, outside=0.3),
    "TokaMaker, fine mesh": partial(TokaMaker, cells=1.5, outside=0.12),
}
say = partial(print, file=sys.stderr, flush=True)


def next_frame(case, random):
    """Every circuit current moved by 0.5% at random, Ip up by 0.5% and the pressure by 2%."""
    currents = case.currents * random.normal(1, 0.005, case.currents.size)
    return case._replace(currents=currents, ip=1.005 * case.ip, pressure=1.02 * case.pressure)


def run(make_solver, machines, pairs, heights=None):
    """Times, maps and axis heights [case, cold or warm]. They are NaN where a solve failed."""
    times, found = np.full((2, len(pairs), 2), np.nan)
    maps = np.full((len(pairs), 2, *pairs[0][0].psi.shape), np.nan, np.float32)
    for machine in machines:
        solver = make_solver(machine, TOLERANCE)
        mine = [n for n, pair in enumerate(pairs) if pair[0].machine == machine.name]
        # The first case runs twice, so that no solver's compilation is counted.
        for n in mine[:1] + mine:
            for warm, case in enumerate(pairs[n]):
                if isinstance(solver, TokaMaker):
                    solver.height = np.nan_to_num(heights[n, warm])
                solve = solver.prepare(case, warm)
                start = time.process_time()
                if not solve():
                    break
                times[n, warm] = time.process_time() - start
                if not isinstance(solver, TokaMaker) or solver.release():
                    maps[n, warm] = solver.flux()
                if isinstance(solver, Blindfit):
                    found[n, warm] = solver.last.axis[1]
    return times, maps, found


def distances(cases, maps, others):
    """The largest difference inside each plasma, over the flux from its axis to its boundary."""
    rows = zip(cases, maps, others, strict=True)
    return np.array([np.abs(a - b)[..., case.plasma].max(-1) / case.depth for case, a, b in rows])


def convergence(machines, pairs):
    cases = [case for case, _ in pairs]
    times, maps, _ = run(Blindfit, machines, pairs)
    for warm, start in enumerate(("cold", "warm")):
        ms = 1e3 * times[np.isfinite(times[:, warm]), warm]
        say(f"{start}: {ms.size} converged; mean {ms.mean():.3f} ms, median {np.median(ms):.3f} ms")
    apart = distances(cases, maps[:, 0], [case.psi for case in cases])
    say(f"cold, within 0.5% of the equilibrium that the case was made from: {sum(apart < 0.005)}")


def comparison(machines, pairs):
    say("\n| Peer | Start | Converged | Peer, ms | blindfit, ms | Ratio | Median ratio ", end="")
    say("| Median difference | Largest | Within 0.5% |\n" + "|---" * 10 + "|")
    for name, peer in PEERS.items():
        our_times, our_maps, heights = run(Blindfit, machines, pairs)
        times, maps, _ = run(peer, machines, pairs, heights)
        apart = distances([case for case, _ in pairs], maps, our_maps)
        for warm, start in enumerate(("cold", "warm")):
            both = np.isfinite(times + our_times)[:, warm]
            theirs, ours = 1e3 * times[both, warm], 1e3 * our_times[both, warm]
            same, other = apart[apart[:, warm] < OTHER_BRANCH, warm], apart[:, warm] >= OTHER_BRANCH
            say(
                f"| {name} | {start} | {np.isfinite(times[:, warm]).sum()} | {theirs.mean():.0f} "
                f"| {ours.mean():.2f} | {theirs.sum() / ours.sum():.0f}× "
                f"| {np.median(theirs / ours):.0f}× | {np.median(same):.2%} | {same.max():.2%} "
                f"| {sum(same < 0.005)} of {same.size}"
                + (f", and {other.sum()} on another branch |" if other.any() else " |")
            )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--grid", type=int, default=65)
    parser.add_argument("--cases", type=int, default=1000)
    parser.add_argument("--peer-cases", type=int, default=40, help="0 needs no peer installed")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()

    machines = []
    for machine in map(load_machine, BUILT_IN):
        grid = machine.grid.model_copy(update={"nr": options.grid, "nz": options.grid})
        machines.append(machine.model_copy(update={"grid": grid}))
    with threadpool_limits(1):
        cases, dropped = draw_cases(machines, options.cases, options.seed)
        random = np.random.default_rng(options.seed)
        pairs = [(case, next_frame(case, random)) for case in cases]
        say(f"{len(cases)} cases on {options.grid} × {options.grid}; dropped: {dict(dropped)}")
        convergence(machines, pairs)
        if options.peer_cases:
            comparison(machines, pairs[: options.peer_cases])


if __name__ == "__main__":
    main()
