"""Cinder's volumes, which become persistent disks."""

from dataclasses import dataclass
from typing import Any, ClassVar

from planners.errors import Location
from planners.heat.hot.problems import no_counterpart
from planners.heat.hot.symbols import Members, MembersDiffer
from planners.heat.resources.base import Definition, Resource


@dataclass(eq=False, repr=False)
class ServerDisk:
    """A volume, whether it is a resource or only an entry of a server's block devices."""

    name: str
    members: Members | None
    gigabytes: int
    type: str | None
    image: str | None
    server: Resource | None = None


class Volume(Resource):
    """`OS::Cinder::Volume`."""

    IGNORED: ClassVar[tuple[str, ...]] = ("name", "description", "availability_zone")

    def __init__(self, definition: Definition) -> None:
        super().__init__(definition)
        properties = self.properties
        for key in ("snapshot_id", "backup_id", "source_volid"):
            if properties.value(key):
                fix = "remove that, and give the instance its data with 'director attach-disk'"
                raise no_counterpart(f"a volume that is filled from a {key!r}", fix, properties.at(key))
        size = properties.integer("size", least=1, required=True) or 0
        kind, image = properties.text("volume_type"), properties.text("image", "imageRef")
        self.disk = ServerDisk(self.name, self.members, size, kind, image)

    def attributes(self) -> dict[str, Any]:
        name = self.properties.value("name") or self.name
        return {"size": str(self.disk.gigabytes), "volume_type": self.disk.type, "display_name": name}


class VolumeType(Resource):
    """`OS::Cinder::VolumeType`, which a disk type names."""

    IGNORED = ("description", "is_public")

    def __init__(self, definition: Definition) -> None:
        super().__init__(definition)
        self.cloud_name = self.properties.text("name", required=True)
        self.warn(f"on a real cloud, create the volume type {self.cloud_name!r} yourself")


def attach(disk: ServerDisk, server: Resource, disks: list[ServerDisk], at: Location | None) -> None:
    """Adds a disk to a server's `disks`."""
    if disk.members is not server.members and (members := disk.members or server.members):
        raise MembersDiffer(members, "a volume and its server are not both in the group")
    if disk.server:
        raise no_counterpart("a volume that is attached twice", "give each server a volume of its own", at)
    if disk.image:
        raise no_counterpart("a volume that is filled from an image, but is not booted from,", at=at)
    disk.server = server
    disks.append(disk)
