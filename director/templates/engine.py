"""What the template engines have in common."""

from collections.abc import Callable, Sequence
from typing import Literal

from planners.domain.rendering import RenderRequest
from planners.frozen import frozen


@frozen
class Template:
    """The source of one template of a job."""

    path: str
    """Its path within the job: `monit`, or `templates/SOURCE`."""
    text: str


FailureKind = Literal["syntax", "property", "link", "address", "az", "instance", "undefined", "forbidden", "raised"]


@frozen
class Failure:
    """Why a template failed. Its `details` may hold secrets, so only `failures.explain` may put it into words."""

    kind: FailureKind
    line: int | None
    details: tuple[str, ...]
    """The facts of the failure, which depend on its `kind`.

    syntax: the parser's message. property: the link (or ""), then the names. link, address: the link. undefined,
    forbidden: the name. raised: the exception's class and message.
    """


Outcome = list[str] | Failure
"""A template's text on each instance, or its failure on the first instance that had one."""

Engine = Callable[[Sequence[Template], RenderRequest], list[Outcome]]
"""Renders templates of one language for each instance of a request, with an outcome for each template."""
