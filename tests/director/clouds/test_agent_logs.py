import asyncio
from types import SimpleNamespace
from uuid import uuid4

from director.blobs import BlobFolder
from director.clouds.agent_logs import process_tails
from tests.support.tarballs import tarball


def test_a_failed_process_shows_the_logs_of_its_job_whatever_their_names_but_not_those_of_hooks(tmp_path):
    names = ["router/nginx.start.stderr.log", "router/error.log", "router/drain.stdout.log", "other/error.log"]
    blobs = BlobFolder(tmp_path)
    with blobs.writing(blob_id := str(uuid4())) as file:
        file.write(tarball({name: f"line {number}" for number, name in enumerate(names)}))

    async def ask(*_):
        return {"blobstore_id": blob_id}

    tails = asyncio.run(process_tails(SimpleNamespace(ask=ask, redact=str), blobs, ["nginx"]))
    assert [name for name in names if name in tails] == names[:2]
