"""A real S3 server on free loopback ports: SeaweedFS, or else moto."""

import json
import os
import shutil
import socket
import subprocess
import sys
import urllib.request
from contextlib import ExitStack
from pathlib import Path

import pytest
from botocore.auth import S3SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

from support.redis_server import need_program, wait_until

KEY_ID, SECRET, BUCKET = "airwing-tests", "a-secret-of-the-tests", "files"


def s3_variables(port):
    """With keys given, obstore asks no metadata service. Should it ever, that leads to the test's own port too."""
    return {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
        "AWS_METADATA_ENDPOINT": f"http://127.0.0.1:{port}",
        "AWS_ACCESS_KEY_ID": KEY_ID,
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "NO_PROXY": "127.0.0.1",
    }


def _free_ports(count):
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


class S3Server:
    """It has one bucket, `BUCKET`. SeaweedFS holds up writes for its first 15 seconds, without using the CPU."""

    def __init__(self, folder):
        here = Path(sys.executable).parent
        self.program = need_program("weed", str(here.parent / "seaweedfs/bin/weed"), str(here / "moto_server"))
        self.checks_keys = Path(self.program).name == "weed"
        self.folder, (self.port, *self._other_ports) = folder, _free_ports(8)
        self.variables = s3_variables(self.port)

    def _command(self):
        if not self.checks_keys:
            return [self.program, "-H", "127.0.0.1", "-p", str(self.port)]
        user = {"name": "tests", "credentials": [{"accessKey": KEY_ID, "secretKey": SECRET}], "actions": ["Admin"]}
        (self.folder / "s3.json").write_text(json.dumps({"identities": [user]}))
        names = [f"{part}.port{kind}" for part in ("s3", "master", "volume", "filer") for kind in ("", ".grpc")]
        ports = [f"-{name}={port}" for name, port in zip(names, [self.port, *self._other_ports], strict=True)]
        options = "-ip=127.0.0.1 -dir=. -s3 -s3.config=s3.json -s3.port.iceberg=0 -master.telemetry=false"
        sizes = "-master.volumeSizeLimitMB=64 -volume.max=32 -volume.minFreeSpace=0 -master.peers=none"
        return [self.program, "server", *options.split(), *sizes.split(), *ports]

    def _put(self, path):
        assert self.process.poll() is None, (self.folder / "log").read_text()
        signed = AWSRequest("PUT", f"http://127.0.0.1:{self.port}/{path}", data=b"")
        S3SigV4Auth(Credentials(KEY_ID, SECRET), "s3", "us-east-1").add_auth(signed)
        request = urllib.request.Request(signed.url, headers=dict(signed.headers), method="PUT")
        try:
            urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=30).close()
        except OSError as error:
            return getattr(error, "code", None) == 409  # an earlier try has made it
        return True

    def __enter__(self):
        with (self.folder / "log").open("w") as log:
            env = {"PATH": os.environ["PATH"], "HOME": str(self.folder), "WEED_MASTER_VOLUME_GROWTH_COPY_1": "1"}
            self.process = subprocess.Popen(self._command(), cwd=self.folder, env=env, stdout=log, stderr=log)
        try:
            wait_until(lambda: self._put(BUCKET), 120, "the S3 server to start")
        except BaseException:
            self.process.kill()
            raise
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        shutil.rmtree(self.folder)
        for port in (
            self.port,
            *self._other_ports,
        ):  # SeaweedFS also listens on sockets, which it names after its ports
            for path in Path("/tmp").glob(f"seaweedfs-*-{port}.sock"):
                path.unlink()


@pytest.fixture(scope="session")
def s3_server(tmp_path_factory):
    with S3Server(tmp_path_factory.mktemp("s3")) as server:
        yield server


@pytest.fixture
def s3_url(s3_server, monkeypatch):
    """The shared bucket, so use the fixture `namespace`. The environment has its address and keys."""
    for name, value in s3_server.variables.items():
        monkeypatch.setenv(name, value)
    return f"s3://{BUCKET}/some/prefix"
