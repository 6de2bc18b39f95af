"""The order of errors: BOSH stops at the first one it meets, and scripts match on that one."""

from dataclasses import field

from planners.codes import Code
from planners.errors import Problem, ProblemCollector
from planners.frozen import frozen


@frozen
class Stages:
    """Collects problems by the stage at which BOSH would come across them."""

    preliminary: ProblemCollector = field(default_factory=ProblemCollector)
    """The problems with keys of v1 manifests, and with versions given as `latest`."""
    parsing: ProblemCollector = field(default_factory=ProblemCollector)
    uploads: ProblemCollector = field(default_factory=ProblemCollector)
    """The problems with stemcells, and with releases that no job uses."""
    placement: ProblemCollector = field(default_factory=ProblemCollector)
    jobs: ProblemCollector = field(default_factory=ProblemCollector)
    """The problems with colliding packages, and with the shape of properties."""

    def report_to(self, problems: ProblemCollector) -> None:
        stages = (self.preliminary, self.parsing, self.uploads, self.placement, self.jobs)
        unset = {problem.at for problem in problems.errors if problem.code is Code.ConfigServerFetchError} - {None}
        for problem in sorted((problem for stage in stages for problem in stage.errors), key=_rank):
            if problem.code is not Code.ConfigServerFetchError or problem.at not in unset:
                problems.error(problem.code, problem.cause, problem.fix, problem.at, problem.in_bosh)
        for stage in stages:
            problems.take_warnings(stage)


def _rank(problem: Problem) -> int:
    """The sort key that puts missing variables first, and errors that BOSH does not have last.

    BOSH fills in variables before anything else, and never raises the errors that are ours alone.
    """
    if problem.code is Code.ConfigServerFetchError:
        return -1
    return int(problem.code is Code.ValidationExtraField or problem.code >= Code.BadUsage)
