"""`director ui`: the dashboard on loopback, for whoever started it. It runs no task and repairs nothing."""

import secrets
import socket
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager

from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.responses import PlainTextResponse
from starlette.routing import Route

from director.options import Operator
from director.server.authorization import Caller
from director.server.dashboard.app import Dashboard, Site
from director.server.dashboard.logins import LinkLogins
from director.server.sockets import bound
from director.server.status_watch import StatusWatch
from director.system.host_port import Address
from director.system.http import HttpServer, favour_short_requests
from director.tasks.running import user_of
from director.workspace import Workspace
from models.users import Role, User
from planners.codes import Code
from planners.errors import DirectorError

_HOST = "127.0.0.1"
_CLOSING_SECONDS = 2


@contextmanager
def serving_on_loopback(workspace: Workspace, port: int, show_next: Callable[[str], None]) -> Iterator[str]:
    """Serves the dashboard while the block runs, and gives it a link that logs in once.

    A browser sends a host's cookies to all its ports, which other users of this machine can listen on. So the pages
    and their cookie lie below a path that nobody can guess. `show_next` gets a new link whenever one has been used.
    """
    if workspace.store.is_blank:
        fix = "deploy something first, or name the state folder with --state"
        raise DirectorError(Code.StateUnusable, f"there is no state in {workspace.path}", fix)
    favour_short_requests()
    site = Site(f"/ui/{secrets.token_hex(12)}", "director", has_tls=False)
    with bound(Address(_HOST, port), "--port") as listener:
        listener.listen(socket.SOMAXCONN)
        link = f"http://{_HOST}:{listener.getsockname()[1]}{site.root}/login?token={{}}".format
        owner = Caller.of_user(User(user_of(Operator()), Role.ADMIN, ""), ())
        logins = LinkLogins(owner, lambda token: show_next(link(token)))
        elsewhere = PlainTextResponse("Open the link that 'director ui' printed last.\n", 403)
        routes = [
            *Dashboard(workspace, StatusWatch(workspace), logins, site).routes(),
            Route("/{rest:path}", elsewhere),
        ]
        # A site whose name has been pointed at loopback sends its own name as the host.
        hosts = Middleware(TrustedHostMiddleware, allowed_hosts=[_HOST, "localhost"], www_redirect=False)
        app = Starlette(routes=routes, middleware=[hosts])
        with closing(HttpServer(app, listener, None, _CLOSING_SECONDS, keep_alive=True)):
            yield link(logins.token)
