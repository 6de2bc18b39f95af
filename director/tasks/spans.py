"""What is kept of each step of a task, for its timeline."""

import msgspec


class Span(msgspec.Struct, frozen=True, gc=False):
    """One step of a task, with its start and end and whether it lay on the critical path."""

    run: str
    """The verb of the plan that the step belonged to."""
    unit: str
    kind: str
    stage: str
    label: str
    start: float
    end: float
    failed: bool = False
    critical: bool = False

    @property
    def seconds(self) -> float:
        return self.end - self.start
