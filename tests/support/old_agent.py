"""This project's agent, cut down to what the agents of old stemcells know."""

from director.vm_agent import boot, remote
from director.vm_agent.agent import Agent

_NEWER = ("upload_blob", "add_persistent_disk", "remove_persistent_disk")


class OldAgent(remote.RemoteAgent):
    queued = tuple(name for name in Agent.queued if name not in _NEWER)

    async def update_settings(self, settings):
        return "ok"

    async def mount_disk(self, cid):
        await self.add_persistent_disk(cid, cid)
        return await super().mount_disk(cid)


def main(settings_file):
    remote.RemoteAgent = OldAgent
    boot.main(settings_file)
