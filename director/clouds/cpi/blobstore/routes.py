"""The blobstore's routes: GET and PUT, both for signed URLs and for the agents' dav client."""

import asyncio
import base64
import os
from collections.abc import Awaitable, Callable
from contextlib import AbstractContextManager
from typing import IO

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import FileResponse, PlainTextResponse, Response
from starlette.routing import Route

from director.blobs import BlobFolder
from director.clouds.cpi.agent_users import AgentUser, AgentUsers
from director.clouds.cpi.blobstore.signing import BlobSigner
from director.clouds.cpi.blobstore.staging import BlobStaging, UnexpectedUploadError
from director.system.http import basic_credentials
from models.store import Store
from planners.errors import DirectorError

MOST_UPLOAD_BYTES = 10 * 1024**3
_BINARY = "application/octet-stream"
_Handler = Callable[[Request], Awaitable[Response]]


class BlobRoutes:
    """The web application that authenticates an agent's request, and serves or receives the blob."""

    def __init__(self, store: Store, blobs: BlobFolder, signer: BlobSigner) -> None:
        self._cipher = store.cipher
        self._agent_users = AgentUsers(store)
        self._blobs = blobs
        self._signer = signer

    def application(self) -> Starlette:
        paths = {"/signed/{agent}/{blob}": self._signed, "/{prefix}/{blob}": self._dav}
        return Starlette(routes=[Route(path, _answering(h), methods=["GET", "PUT"]) for path, h in paths.items()])

    async def _signed(self, request: Request) -> Response:
        agent_id, blob_id, query = request.path_params["agent"], request.path_params["blob"], request.query_params
        is_signed = self._signer.is_signed(request.method, agent_id, blob_id, query.get("e", ""), query.get("st", ""))
        if not (is_signed and self._agent_users.users(agent_id)):
            raise HTTPException(403, "this URL is not valid, or no longer")
        if request.method != "PUT":
            return self._file(blob_id)
        return await _receive(request, BlobStaging(self._blobs, agent_id).receiving(blob_id, named_by_agent=False))

    async def _dav(self, request: Request) -> Response:
        staging, blob_id = BlobStaging(self._blobs, self._user(request).agent_id), request.path_params["blob"]
        if request.method == "PUT":
            return await _receive(request, staging.receiving(blob_id, named_by_agent=True))
        if sealed := staging.held(blob_id):
            return Response(base64.b64decode(self._cipher.open_plain(sealed)), media_type=_BINARY)
        if not staging.is_granted(blob_id):
            raise HTTPException(404)
        return self._file(blob_id)

    def _user(self, request: Request) -> AgentUser:
        name, password = basic_credentials(request.headers.get("authorization", "")) or ("", "")
        user = AgentUser.named(name)
        if not (self._signer.is_password(name, password) and user in self._agent_users.users(user.agent_id)):
            raise HTTPException(401, headers={"WWW-Authenticate": 'Basic realm="blobs"'})
        return user

    def _file(self, blob_id: str) -> Response:
        path = self._blobs.path(blob_id)
        if not path.is_file():
            raise HTTPException(404)
        return FileResponse(path, media_type=_BINARY)


async def _receive(request: Request, receiving: AbstractContextManager[IO[bytes]]) -> Response:
    too_large = HTTPException(413, f"an upload may have {MOST_UPLOAD_BYTES} bytes")
    if int(request.headers.get("content-length", 0)) > MOST_UPLOAD_BYTES:
        raise too_large
    with receiving as file:
        async for chunk in request.stream():
            if file.tell() + len(chunk) > MOST_UPLOAD_BYTES:
                raise too_large
            file.write(chunk)
        await asyncio.to_thread(os.fsync, file.fileno())  # The long wait for the disk, off the event loop.
    return Response(status_code=201)


def _answering(handler: _Handler) -> _Handler:
    async def answer(request: Request) -> Response:
        try:
            return await handler(request)
        except UnexpectedUploadError:
            return PlainTextResponse("the director has not asked for this upload", 403)
        except (ValueError, ClientDisconnect):
            return PlainTextResponse("the request is malformed", 400)
        except (DirectorError, OSError):
            return PlainTextResponse("the director cannot use its database or its blob folder", 503)

    return answer
