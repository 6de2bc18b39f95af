"""The methods of `Director` that read, set and rotate variables."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Unpack

from director.api.base import MethodGroup, Pace, request_of
from planners.domain.request import Verb

if TYPE_CHECKING:
    from director.operations.credentials.certificates import CertificateInfo
    from director.operations.credentials.rotations import RotationResult
    from planners.domain.plan import Plan


class CredentialMethods(MethodGroup):
    def variables(self, deployment: str) -> dict[str, Any]:
        """Returns the values that the director generated for a deployment's variables."""
        from director.operations import inspection

        return inspection.variable_values(self._workspace, deployment)

    def set_variables(self, deployment: str | None, values: Mapping[str, Any]) -> list[str]:
        """Stores values for the next deploy, and returns the names that changed. A `/` name needs no deployment."""
        from director.operations.credentials import variables

        return variables.set_variables(self._workspace, self._operator, deployment, values)

    def delete_variable(self, deployment: str | None, name: str) -> None:
        from director.operations.credentials import variables

        variables.delete_variable(self._workspace, self._operator, deployment, name)

    def rotate(
        self, deployment: str, name: str, *, one_phase: bool = False, abort: bool = False, **pace: Unpack[Pace]
    ) -> RotationResult:
        """Generates a variable again and rolls it out wherever it is used, or goes on with its unfinished rotation.

        A CA has three phases, and the operator confirms a plan for each phase and deployment.
        """
        from director.operations.credentials import rotations

        request = request_of(Verb.ROTATE, pace)
        return rotations.rotate(self._workspace, self._operator, deployment, name, request, one_phase, abort)

    def plan_rotation(
        self, deployment: str, name: str, *, one_phase: bool = False, abort: bool = False, **pace: Unpack[Pace]
    ) -> Plan | None:
        """Returns the next plan that `rotate` would carry out, or None if none is left. It changes nothing."""
        from director.operations.credentials import rotations

        return rotations.plan_rotation(
            self._workspace, self._operator, deployment, name, request_of(Verb.ROTATE, pace), one_phase, abort
        )

    def certificates(
        self, deployment: str | None = None, *, expiring_days: float | None = None
    ) -> list[CertificateInfo]:
        """Lists the certificates of a deployment, or of all and of the director, or those of them that end soon."""
        from director.operations.credentials import certificates

        return certificates.certificates(self._workspace, deployment, expiring_days)
