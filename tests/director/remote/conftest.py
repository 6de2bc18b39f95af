import pytest

from director import Director
from tests.support.remote import add_user
from tests.support.sim_director import SimDirector


class Served(SimDirector):
    """A director on the sim cloud, with a server, and clients of that."""

    def __init__(self, folder, servers):
        super().__init__(folder)
        self.servers, self._clients = servers, []

    def user(self, name, role, *teams, **keywords):
        add_user(self.director._workspace.store, name, role, *teams)
        return self.client(name, **keywords)

    def client(self, user=None, **keywords):
        url, name, secret, ca = self.servers.variables(self.state, user=user).values()
        self._clients.append(Director(environment=url, client=name, client_secret=secret, ca_cert=ca, **keywords))
        return self._clients[-1]

    def close(self):
        for director in (*self._clients, self.director):
            director.close()


@pytest.fixture
def served(tmp_path, servers, monkeypatch):
    servers.share_connections(monkeypatch)
    served = Served(tmp_path, servers)
    yield served
    served.close()
