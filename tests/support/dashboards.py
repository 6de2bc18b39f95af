"""A client that uses the dashboard as a browser without scripts would, and a deploy that runs beside a test."""

import html
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from unittest.mock import patch

from director import Operator
from tests.support.waiting import eventually


def text_of(response):
    """What a page says in its main part, on one line."""
    main = response.text.partition("<main")[2].partition(">")[2]
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", main)).split())


def token_in(response):
    return re.search(r'name="token" value="(\w+)"', response.text)[1]


class Visitor:
    """Wraps an HTTP client, which keeps the cookie."""

    def __init__(self, client, root="/ui"):
        self.client, self.root = client, root

    def get(self, path, **query):
        return self.client.get(self.root + path, params=query or None)

    def read(self, path, **query):
        return text_of(self.get(path, **query).raise_for_status())

    def post(self, path, headers=None, **form):
        """Sends a form with this visitor's token, unless `token` is given."""
        token = token_in(self.client.get(f"{self.root}/tasks", follow_redirects=True))
        return self.client.post(self.root + path, data={"token": token} | form, headers=headers)

    def log_in(self, name, password, **more):
        return self.post("/login", username=name, password=password, **more)


def visitor(server, name="admin", *flags):
    """Logs in to a server's dashboard as `admin`, or as a new user with these flags."""
    password = admin_password(server)
    if name != "admin":
        with patch("director.credentials.passwords._COST", 2):  # A hash names its cost, so logging in is cheap too.
            password = server.command.json("create-user", name, *flags)["password"]
    one = Visitor(server.client())
    assert one.log_in(name, password).status_code == 303
    return one


def admin_password(server):
    return server.variables["BOSH_CLIENT_SECRET"]


@contextmanager
def deploying(sim, manifest):
    """Deploys on a thread, and gives the task's number and the future. What still runs at the end is cancelled."""
    reports = []
    operator = Operator(name="ci", progress=reports.append)
    with ThreadPoolExecutor(1) as thread:
        future = thread.submit(sim.another(operator).deploy, manifest)
        try:
            eventually(lambda: reports or (future.done() and future.result()))
            yield reports[0].task, future
        finally:
            operator.cancelled.set()
