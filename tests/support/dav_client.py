"""Stands in for a stemcell's `bosh-blobstore-dav`: `-c CONFIG get ID FILE` or `-c CONFIG put FILE ID`."""

import base64
import hashlib
import http.client
import json
import ssl
import sys
from pathlib import Path


def main(_flag, config, verb, source, target):
    options = json.loads(Path(config).read_text())
    blob_id, body = (source, None) if verb == "get" else (target, Path(source).read_bytes())
    tls = ssl.create_default_context(cadata=options["tls"]["cert"]["ca"])
    connection = http.client.HTTPSConnection(options["endpoint"].removeprefix("https://"), context=tls)
    login = base64.b64encode(f"{options['user']}:{options['password']}".encode()).decode()
    path = f"/{hashlib.sha1(blob_id.encode()).hexdigest()[:2]}/{blob_id}"
    connection.request(verb.upper(), path, body, {"Authorization": f"Basic {login}"})
    response = connection.getresponse()
    if response.status != (200 if verb == "get" else 201):
        sys.exit(f"{verb} {blob_id}: {response.status}")
    if verb == "get":
        Path(target).write_bytes(response.read())


if __name__ == "__main__":
    main(*sys.argv[1:])
