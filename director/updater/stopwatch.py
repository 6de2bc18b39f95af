"""Measures how long a run's work takes, for the estimates of later plans."""

import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from planners.domain.state import DeploymentRecord
from planners.domain.timings import Activity


class Stopwatch:
    """Collects the durations of one run, by deployment, activity and subject."""

    def __init__(self) -> None:
        self._samples: dict[str, dict[tuple[Activity, str], list[float]]] = defaultdict(lambda: defaultdict(list))

    @contextmanager
    def timing(self, deployment: str, activity: Activity | None, subject: str) -> Iterator[None]:
        """Times the block, unless it fails or has no `activity`."""
        began = time.monotonic()
        yield
        if activity:
            self.add(deployment, activity, subject, time.monotonic() - began)

    def add(self, deployment: str, activity: Activity, subject: str, seconds: float) -> None:
        self._samples[deployment][activity, subject].append(seconds)

    def recorded_in(self, record: DeploymentRecord) -> DeploymentRecord:
        """The record with this run's means in place of earlier ones. A 0 only says that it was too short to see."""
        if not (samples := self._samples.get(record.name)):
            return record
        timings = {activity: dict(times) for activity, times in record.timings.items()}
        for (activity, subject), seconds in samples.items():
            seen = [each for each in seconds if each] or [0.0]
            timings.setdefault(activity.value, {})[subject] = round(sum(seen) / len(seen), 3)
        return replace(record, timings=timings)
