"""The connections that writes take, against a server that answers with the bytes it is given."""

import asyncio
import re
import socket
import ssl
from contextlib import AsyncExitStack, suppress
from unittest.mock import Mock

import pytest
import trustme

from scheduler.errors import InputError
from scheduler.kube import connection
from scheduler.kube.client import Client
from scheduler.kube.credentials import CredentialSource
from scheduler.kube.errors import ApiError, NoReplyError, UnreachableError
from scheduler.kube.login import Login
from scheduler.live.context import NotLeaderError
from tests.support.kubeconfigs import kubeconfig
from tests.support.waiting import eventually

OK = b"HTTP/1.1 201 Created\r\nContent-Length: 4\r\n\r\ndone"
CHUNKED = b"HTTP/1.1 201 Created\r\nTransfer-Encoding: chunked\r\n\r\n2\r\ndo\r\n2\r\nne\r\n"
CLOSE, RESET, HALF_CLOSE = "close", "abort", "write_eof"


class Server:
    """Each answer is a list of bytes to send and ways to end. Once they run out, it is `OK`."""

    def __init__(self):
        self.answers, self.requests, self.connections = [], [], []
        self.open = 0

    async def serve(self, reader, writer):
        self.connections.append(writer)
        self.open += 1
        try:
            with suppress(asyncio.IncompleteReadError, OSError):
                while True:
                    head = await reader.readuntil(b"\r\n\r\n")
                    length = re.search(rb"Content-Length: (\d+)", head)
                    body = await reader.readexactly(int(length[1]) if length else 0)
                    self.requests.append((head + body).decode())
                    for part in self.answers.pop(0) if self.answers else [OK]:
                        if isinstance(part, bytes):
                            writer.write(part)
                        else:
                            getattr(writer.transport, part)()
                        await asyncio.sleep(0)
        finally:
            self.open -= 1
            writer.close()


@pytest.fixture
def server():
    return Server()


@pytest.fixture(scope="module")
def authority():
    return trustme.CA()


@pytest.fixture
async def connect(server, tmp_path, authority):
    """Gives a client of the server. With `named`, it speaks TLS with a certificate of that name."""

    async def connect(named=None, prefix="", cluster=None, user=None, asks_for_certificate=False):
        tls = None
        if named:
            tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
            authority.issue_cert(named).configure_cert(tls)
        if asks_for_certificate:
            authority.configure_trust(tls)
            tls.verify_mode = ssl.CERT_REQUIRED
        server.listener = await asyncio.start_server(server.serve, "127.0.0.1", 0, ssl=tls)
        stack.callback(server.listener.close)
        server.address = f"127.0.0.1:{server.listener.sockets[0].getsockname()[1]}"
        authority.cert_pem.write_to_path(tmp_path / "ca")
        settings = {
            "server": f"{'https' if tls else 'http'}://{server.address}{prefix}",
            "certificate-authority": "ca",
            **(cluster or {}),
        }
        source = CredentialSource(kubeconfig(tmp_path / "config", test=(settings, user or {})))
        return await stack.enter_async_context(Client(Login(source)))

    async with AsyncExitStack() as stack:
        yield connect


def post(client, **options):
    return client.request("POST", "/things", {"a": "é"}, **options)


async def test_a_request_carries_the_prefix_the_login_and_the_length_in_bytes(server, connect):
    user = {"token": "secret", "as": "zoë", "as-groups": ["a", "b"]}
    await post(await connect("127.0.0.1", "/k8s/c-1/", user=user), query={"x": "a b"})
    first, *headers, blank, body = server.requests[0].split("\r\n")
    assert (first, blank, body) == ("POST /k8s/c-1/things?x=a+b HTTP/1.1", "", '{"a":"é"}')
    assert sorted(headers) == [
        "Accept-Encoding: identity",
        "Accept: application/json",
        "Authorization: Bearer secret",
        "Content-Length: 10",
        "Content-Type: application/json",
        f"Host: {server.address}",
        "Impersonate-Group: a",
        "Impersonate-Group: b",
        "Impersonate-User: zoë",
        "User-Agent: tessera",
    ]


async def test_a_line_break_cannot_add_a_header(server, connect):
    with pytest.raises(InputError, match="as-groups or as-user-extra has a control character"):
        await connect("127.0.0.1", user={"as": "me", "as-groups": ["a\r\nOther: b"]})
    with pytest.raises(ValueError, match="control character"):
        await (await connect()).request("POST", "/a\r\nOther: b")
    assert not server.requests


@pytest.mark.parametrize(
    ("answer", "kept"),
    [
        pytest.param([OK], True, id="whole"),
        pytest.param([bytes([each]) for each in OK], True, id="byte by byte"),
        pytest.param([CHUNKED, b"0\r\n\r\n"], True, id="chunked"),
        pytest.param([CHUNKED + b"0\r\nTrailer: x\r\n\r\n"], True, id="with a trailer"),
        pytest.param([b"HTTP/1.1 100 Continue\r\n\r\n", OK], True, id="after a 100"),
        pytest.param([OK.replace(b"Con", b"Connection: close\r\nCon")], False, id="the last"),
        pytest.param([OK.replace(b"1.1", b"1.0")], False, id="HTTP 1.0"),
        pytest.param([b"HTTP/1.1 200 OK\r\n\r\ndo", b"ne", CLOSE], False, id="with no length"),
        pytest.param([OK + OK.replace(b"done", b"more")], False, id="with one too many"),
    ],
)
async def test_a_reply_is_read_and_its_connection_kept_if_it_may_be(server, connect, answer, kept):
    client, server.answers = await connect(), [answer]
    assert [await post(client), await post(client)] == [b"done", b"done"]
    assert len(server.connections) == (1 if kept else 2)


@pytest.mark.parametrize("named", [None, "127.0.0.1"], ids=["plain", "TLS"])
@pytest.mark.parametrize(
    "answer",
    [
        pytest.param([CLOSE], id="nothing"),
        pytest.param([RESET], id="a reset"),
        pytest.param([OK[:20], CLOSE], id="cut in the headers"),
        pytest.param([OK[:-1], CLOSE], id="cut in the body"),
        pytest.param([CHUNKED, CLOSE], id="no last chunk"),
        pytest.param([b"SSH-2.0-OpenSSH\r\n"], id="not HTTP"),
        pytest.param([b"HTTP/1.1 200 OK\r\nX: " + b"x" * 2**17], id="an endless header"),
    ],
)
async def test_a_broken_reply_leaves_the_write_in_doubt(server, connect, answer, named):
    client, server.answers = await connect(named), [[OK], answer]
    await post(client)
    with pytest.raises(NoReplyError) as raised:
        await post(client)
    assert not isinstance(raised.value, UnreachableError)
    assert len(server.requests) == 2, "it is not sent again"
    assert await post(client) == b"done"


@pytest.mark.parametrize(
    "ending", [CLOSE, RESET, HALF_CLOSE, b"HTTP/1.1 408 Timeout\r\nContent-Length: 0\r\n\r\n"]
)
async def test_a_connection_that_ends_while_idle_is_not_used(server, connect, ending):
    client, server.answers = await connect(), [[OK, ending]]
    await post(client)
    await eventually(lambda: not client._pool._open)
    assert await post(client) == b"done"
    assert len(server.requests) == len(server.connections) == 2


@pytest.mark.parametrize("method", ["GET", "PUT", "DELETE"])
async def test_an_idempotent_request_is_repeated_on_a_stale_connection(server, connect, method):
    client, server.answers = await connect(), [[OK], [CLOSE]]
    assert [await client.request(method, "/a"), await client.request(method, "/a")] == [b"done"] * 2


@pytest.mark.parametrize("answer", [[], [OK[:-1]]], ids=["silence", "a stalled body"])
async def test_a_reply_after_the_timeout_reaches_no_other_request(server, connect, answer):
    client, server.answers = await connect(), [[OK], answer]
    await post(client)
    with pytest.raises(UnreachableError, match="timed out"):
        await post(client, seconds=0.05)
    await eventually(lambda: not server.open)
    assert await post(client) == b"done"


async def test_an_earlier_requests_timeout_does_not_end_a_later_one():
    (kept := connection.Connection(Mock())).connection_made(Mock())
    now = asyncio.get_running_loop().time()
    kept.send(b"", deadline=now)
    kept.data_received(OK)
    later = kept.send(b"", deadline=now + 3600)
    await asyncio.sleep(0.01)
    kept.data_received(OK)
    assert (await later).body == b"done"


async def test_a_cancelled_request_takes_its_connection_with_it(server, connect):
    client, server.answers = await connect(), [[]]
    waiting = asyncio.create_task(post(client))
    await eventually(lambda: server.requests)
    waiting.cancel()
    await eventually(lambda: not server.open)
    assert await post(client) == b"done"


async def test_an_idle_connection_is_closed(server, connect, monkeypatch):
    monkeypatch.setattr(connection, "IDLE_SECONDS", 0.01)
    await post(await connect())
    await eventually(lambda: not server.open)


async def test_a_redirect_is_not_followed(server, connect):
    client = await connect()
    server.answers = [[b"HTTP/1.1 307 Moved\r\nLocation: /other\r\nContent-Length: 0\r\n\r\n"]]
    with pytest.raises(ApiError, match="HTTP 307"):
        await post(client)
    assert len(server.requests) == 1


async def test_retry_after_is_read_in_any_case_and_for_one_reply(server, connect):
    refusal = b"HTTP/1.1 429 \r\nContent-Length: 0\r\n"
    client, waits = await connect(), []
    server.answers = [[refusal + b"retry-after: 7\r\n\r\n"], [refusal + b"\r\n"]]
    for _ in range(2):
        with pytest.raises(ApiError) as raised:
            await post(client)
        waits.append(raised.value.retry_after)
    assert waits == [7, 0]


async def test_a_refused_token_is_read_again(server, connect, tmp_path, monkeypatch):
    monkeypatch.setattr("scheduler.kube.login._PAUSE_SECONDS", 0)
    (tmp_path / "token").write_text("old")
    client = await connect("127.0.0.1", user={"tokenFile": "token"})
    server.answers = [[OK], [b"HTTP/1.1 401 \r\nContent-Length: 0\r\n\r\n"]]
    await post(client)
    (tmp_path / "token").write_text("new")
    assert await post(client) == b"done"
    tokens = [re.search(r"Bearer (\w+)", each)[1] for each in server.requests]
    assert (tokens, len(server.connections)) == (["old", "old", "new"], 1)


async def test_a_rotated_certificate_gets_a_new_connection(
    server, connect, authority, tmp_path, monkeypatch
):
    def issue(name):
        issued = authority.issue_cert("client", common_name=name)
        issued.private_key_and_cert_chain_pem.write_to_path(tmp_path / "client")

    monkeypatch.setattr("scheduler.kube.login._PAUSE_SECONDS", 0)
    issue("old")
    user = {"client-certificate": "client", "client-key": "client"}
    client = await connect("127.0.0.1", user=user, asks_for_certificate=True)
    server.answers = [[OK], [b"HTTP/1.1 401 \r\nContent-Length: 0\r\n\r\n"]]
    await post(client)
    issue("new")
    await post(client)
    subjects = [each.get_extra_info("peercert")["subject"] for each in server.connections]
    assert [dict(pair for [pair] in each)["commonName"] for each in subjects] == ["old", "new"]


async def test_the_servers_name_is_verified(server, connect):
    with pytest.raises(UnreachableError, match="certificate verify failed"):
        await post(await connect("api.example"))
    assert not server.requests
    assert await post(await connect("api.example", cluster={"tls-server-name": "api.example"}))


async def test_a_server_that_is_down_is_unreachable(server, connect):
    client = await connect()
    server.listener.close()
    with pytest.raises(UnreachableError, match="connection refused"):
        await post(client)


async def test_a_silent_handshake_times_out(server, connect):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        client = await connect(cluster={"server": f"https://127.0.0.1:{silent.getsockname()[1]}"})
        with pytest.raises(UnreachableError, match="timed out"):
            await post(client, seconds=0.05)


@pytest.mark.parametrize("warm", [False, True])
async def test_a_guard_stops_the_write_at_the_last_moment(server, connect, warm):
    def guard():
        if client._pool._open:
            raise NotLeaderError

    client = await connect()
    if warm:
        await post(client)
    with pytest.raises(NotLeaderError):
        await post(client, guard=guard)
    assert len(server.requests) == warm


async def test_a_write_goes_through_the_proxy(server, connect):
    await connect()
    assert await post(await connect(cluster={"proxy-url": f"http://{server.address}"})) == b"done"
    assert server.requests[0].startswith(f"POST http://{server.address}/things ")


async def test_warm_connections_serve_both_clients(server, connect):
    client = await connect()
    warming = asyncio.create_task(client.keep_warm(3))
    await eventually(lambda: len(client._pool._idle) == 3)
    await asyncio.gather(post(client), post(client), post(client.paced_apart(None, 1)))
    warming.cancel()
    assert len(server.connections) == 3
