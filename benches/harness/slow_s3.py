"""Just enough of S3 to load from: one read-only bucket on loopback, which answers every request late."""

import asyncio
import hashlib
import http.client
import os
import subprocess
import sys
import time
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from email.utils import format_datetime
from http import HTTPStatus
from pathlib import Path
from urllib.parse import parse_qsl, quote, unquote, urlsplit
from xml.sax.saxutils import escape

from .process import RunError, expect

DELAY = 0.030
_HOST = "127.0.0.1"
_BUCKET = "zone"
_PAGE = 1_000
_BACKLOG = 4_096


@dataclass(frozen=True)
class Server:
    """A running store, as its clients see it."""

    port: int
    location = f"s3://{_BUCKET}/"

    def options(self) -> dict[str, str]:
        return {
            "aws.endpoint": f"http://{_HOST}:{self.port}",
            "aws.region": "us-east-1",
            "aws.access_key_id": "bench",
            "aws.secret_access_key": "bench",
            "aws.allow_http": "true",
        }

    def environment(self) -> dict[str, str]:
        """Ours, without anything that could send a client elsewhere."""
        kept = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith("AWS_") and not name.upper().endswith("_PROXY")
        }
        return {**kept, "AWS_EC2_METADATA_DISABLED": "true"}

    def mean_get_seconds(self, keys: Sequence[str]) -> float:
        """Fetches the objects one at a time, on one connection."""
        with closing(http.client.HTTPConnection(_HOST, self.port, timeout=10)) as connection:
            connection.connect()
            start = time.perf_counter()
            for key in keys:
                connection.request("GET", quote(f"/{_BUCKET}/{key}"))
                response = connection.getresponse()
                response.read()
                expect(f"status of GET {key}", response.status, HTTPStatus.OK)
            return (time.perf_counter() - start) / len(keys)


@contextmanager
def serving(folder: Path) -> Iterator[Server]:
    """Serves the folder's files from a process that ends when its standard input closes."""
    command = [sys.executable, "-m", __name__, str(folder)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
        assert child.stdout
        if not (port := child.stdout.readline()):
            raise RunError("the S3 stand-in did not start")
        yield Server(int(port))


@dataclass(frozen=True)
class _Reply:
    status: HTTPStatus
    body: bytes = b""
    headers: Mapping[str, str] = field(default_factory=dict)

    def encode(self, with_body: bool) -> bytes:
        lines = [
            f"HTTP/1.1 {self.status.value} {self.status.phrase}",
            f"Content-Length: {len(self.body)}",
            *(f"{name}: {value}" for name, value in self.headers.items()),
        ]
        return "\r\n".join([*lines, "", ""]).encode() + (self.body if with_body else b"")


class _Object:
    def __init__(self, key: str, file: Path) -> None:
        self._body = file.read_bytes()
        self._e_tag = f'"{hashlib.md5(self._body, usedforsecurity=False).hexdigest()}"'
        modified = datetime.fromtimestamp(file.stat().st_mtime, UTC)
        self._headers = {"ETag": self._e_tag, "Last-Modified": format_datetime(modified, usegmt=True)}
        self.listed = (
            f"<Contents><Key>{escape(key)}</Key><Size>{len(self._body)}</Size><ETag>{self._e_tag}</ETag>"
            f"<LastModified>{modified:%Y-%m-%dT%H:%M:%S}.000Z</LastModified></Contents>"
        )

    def get(self, headers: Mapping[str, str]) -> _Reply:
        if headers.get("if-match", "*") not in ("*", self._e_tag):
            return _Reply(HTTPStatus.PRECONDITION_FAILED)
        if "range" not in headers:
            return _Reply(HTTPStatus.OK, self._body, self._headers)
        size = len(self._body)
        first, _, last = headers["range"].removeprefix("bytes=").partition("-")
        start = int(first) if first else max(0, size - int(last))
        end = min(size, int(last) + 1) if first and last else size
        if start >= end:
            return _Reply(HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE)
        ranged = {**self._headers, "Content-Range": f"bytes {start}-{end - 1}/{size}"}
        return _Reply(HTTPStatus.PARTIAL_CONTENT, self._body[start:end], ranged)


class _Bucket:
    def __init__(self, folder: Path) -> None:
        files = {file.relative_to(folder).as_posix(): file for file in folder.rglob("*") if file.is_file()}
        self._objects = {key: _Object(key, file) for key, file in files.items()}
        self._keys = sorted(files)

    async def converse(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        # A connection that is still open at the end is cancelled, which Python 3.11 would log.
        with closing(writer), suppress(asyncio.IncompleteReadError, ConnectionError, asyncio.CancelledError):
            while True:
                request, *lines = (await reader.readuntil(b"\r\n\r\n")).decode().strip().split("\r\n")
                method, target, _ = request.split()
                pairs = (line.partition(":") for line in lines)
                headers = {name.lower(): value.strip() for name, _, value in pairs}
                await reader.readexactly(int(headers.get("content-length", 0)))
                await asyncio.sleep(DELAY)
                writer.write(self._answer(method, target, headers).encode(with_body=method != "HEAD"))
                await writer.drain()

    def _answer(self, method: str, target: str, headers: Mapping[str, str]) -> _Reply:
        if method not in ("GET", "HEAD"):
            return _Reply(HTTPStatus.METHOD_NOT_ALLOWED)
        url = urlsplit(target)
        bucket, _, key = unquote(url.path).removeprefix("/").partition("/")
        if bucket == _BUCKET and not key:
            return self._list(dict(parse_qsl(url.query)))
        if bucket == _BUCKET and key in self._objects:
            return self._objects[key].get(headers)
        return _Reply(HTTPStatus.NOT_FOUND)

    def _list(self, query: Mapping[str, str]) -> _Reply:
        """ListObjectsV2. A continuation token is the position of the next key."""
        keys, prefix, delimiter = self._keys, query.get("prefix", ""), query.get("delimiter")
        first = max(bisect_left(keys, prefix), bisect_right(keys, query.get("start-after", "")))
        position, end = int(query.get("continuation-token", first)), self._end_of(prefix)
        page = min(_PAGE, int(query.get("max-keys", _PAGE)))
        contents: list[str] = []
        folders: list[str] = []
        while position < end and len(contents) + len(folders) < page:
            key = keys[position]
            if delimiter and (cut := key.find(delimiter, len(prefix))) >= 0:
                folder = key[:cut] + delimiter
                folders.append(f"<CommonPrefixes><Prefix>{escape(folder)}</Prefix></CommonPrefixes>")
                position = self._end_of(folder)
            else:
                contents.append(self._objects[key].listed)
                position += 1
        more = position < end
        head = f"<IsTruncated>{str(more).lower()}</IsTruncated>"
        if more:
            head += f"<NextContinuationToken>{position}</NextContinuationToken>"
        body = f"<ListBucketResult>{head}{''.join(contents + folders)}</ListBucketResult>"
        return _Reply(HTTPStatus.OK, body.encode(), {"Content-Type": "application/xml"})

    def _end_of(self, prefix: str) -> int:
        return bisect_right(self._keys, prefix, key=lambda key: key[: len(prefix)])


async def _serve(folder: Path) -> None:
    server = await asyncio.start_server(_Bucket(folder).converse, _HOST, 0, backlog=_BACKLOG)
    print(server.sockets[0].getsockname()[1], flush=True)
    await asyncio.to_thread(sys.stdin.read)
    server.close()


if __name__ == "__main__":
    asyncio.run(_serve(Path(sys.argv[1])))
