"""Catches up the agents that lack the newest DNS records."""

import threading

from director.clouds.session import cloud_session
from director.operations.importing.cut_over import may_go_back
from director.server.log import log, log_fault
from director.updater.dns_records import CATCH_UP_SECONDS, RecordSender, lagging_agents, publish
from director.workspace import Workspace
from planners.domain.dns import DnsIds


class DnsConverger:
    """Publishes what a killed run or a repair has left unpublished, and sends the records to the agents that lag."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._behind: set[str] = set()

    def run(self, stopping: threading.Event) -> None:
        while not stopping.is_set():
            try:
                self.look()
            except Exception as error:
                log_fault("the DNS records could not be sent", error)
            stopping.wait(CATCH_UP_SECONDS)
        self._workspace.close()

    def look(self) -> None:
        workspace = self._workspace
        if workspace.store.dns.ids() == DnsIds() or may_go_back(workspace.store):  # It would hand agents over.
            return
        publish(workspace)
        errors = {}
        if lagging_agents(workspace):
            with cloud_session(workspace) as session:
                errors = session.run(RecordSender(workspace, session).send_to_lagging())
        for name in errors.keys() - self._behind:
            log.warning("an agent did not take the DNS records", instance=name, error=errors[name])
        self._behind = set(errors)
