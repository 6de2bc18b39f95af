"""The methods of `Director` that find and mend damage, and clean up."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from director.api.base import MethodGroup, as_sequence

if TYPE_CHECKING:
    from director.operations.clean_up import Unused
    from planners.repair.problems import Finding
    from planners.repair.resolutions import Choose, Resolution


class RepairMethods(MethodGroup):
    def scan(self, deployment: str | None = None) -> list[Finding]:
        """Returns the problems that `cloud_check` would find, in one deployment or in all, and changes nothing."""
        from director.operations.repair import cloud_check

        if deployment is None:
            return cloud_check.scan_all(self._workspace)
        return cloud_check.scan(self._workspace, deployment)

    def worth_repairing(self) -> list[str]:
        """Names the outermost deployments in which `cloud_check` may have something to do."""
        from director.operations.repair import cloud_check

        return cloud_check.worth_repairing(self._workspace)

    def cloud_check(
        self,
        deployment: str,
        *,
        resolution: str | Sequence[str] = (),
        auto: bool = False,
        report: bool = False,
        choose: Choose | None = None,
    ) -> dict[Finding, Resolution]:
        """Mends what the cloud has lost. By default it does so as with `auto`, which never gives up a disk.

        Each `resolution` is used wherever it applies, and other problems are then left to `choose` or `auto`, or else
        ignored. With `report` nothing changes, and every problem comes back as ignored.
        """
        from director.operations.repair import blob_check, cloud_check
        from planners.repair.resolutions import Resolution, automatic, preferring

        choose = preferring(as_sequence(resolution), choose or (automatic if auto or not resolution else None))
        if report:
            return dict.fromkeys(self.scan(deployment), Resolution.IGNORE)
        done = cloud_check.repair(self._workspace, self._operator, deployment, choose)
        return done | dict.fromkeys(blob_check.damaged_blobs(self._workspace, deployment), Resolution.IGNORE)

    def damaged_blobs(self) -> list[Finding]:
        """The stored jobs and packages whose files are missing or damaged, whether or not a deployment uses them."""
        from director.operations.repair import blob_check

        return blob_check.damaged_blobs(self._workspace)

    def stray_vms(self) -> list[Finding]:
        """The VMs that deleted deployments have left, or may have. Each holds its addresses until `delete_vm`."""
        from director.operations.repair import cloud_check

        return cloud_check.strays(self._workspace)

    def delete_vm(self, vm: str, *, deployment: str | None = None, force: bool = False) -> None:
        """Deletes a VM, given its cloud id or its agent id. Its instance and its disk stay."""
        from director.operations.repair import vms

        vms.delete_vm(self._workspace, self._operator, deployment, vm, force)

    def update_resurrection(self, on: bool) -> None:
        """Says whether a server rebuilds dead VMs of its own accord."""
        from director.operations.repair import resurrection

        resurrection.switch(self._workspace, self._operator, on)

    def clean_up(
        self,
        *,
        all: bool = False,
        keep_orphaned_disks: bool = False,
        dry_run: bool = False,
        confirm: Callable[[Unused], object] = lambda unused: None,
    ) -> Unused:
        """Delete what no deployment needs. Orphaned disks go only with `all`. `confirm` may raise to stop it."""
        from director.operations import clean_up

        return clean_up.clean_up(self._workspace, self._operator, all, keep_orphaned_disks, dry_run, confirm)
