"""``skepistasis demo``."""

from pathlib import Path


def demo(*, out: Path = Path("skepistasis-demo"), seed: int = 0) -> None:
    """Simulate a study, analyse it, and compare what was found with what was planted.

    Parameters
    ----------
    out
        Folder for the study and its results.
    seed
        Seed of the simulation.
    """
    from skepistasis.workflows.demo import run_demo

    run_demo(out, seed)
