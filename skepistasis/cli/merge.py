"""``skepistasis merge``."""

from pathlib import Path

from skepistasis.workflows.options import RunOptions


def merge(
    *chunks: Path, out: str = "skepistasis", no_report: bool = False, silent: bool = False
) -> None:
    """Join the chunks of a job array into the files that a single run would have written.

    Parameters
    ----------
    chunks
        Every .chunk file of one scan or pair search, in any order.
    out
        Prefix of the output files.
    no_report
        Do not write the HTML report.
    silent
        Print nothing but errors. The log is still written.
    """
    from skepistasis.workflows.merge import run_merge

    run_merge(chunks, RunOptions(out=out, no_report=no_report, silent=silent))
