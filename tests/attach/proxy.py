"""A proxy between kprof-attach and QEMU's GDB server, which records and rewrites packets."""

import contextlib
import re
import select
import socket
import threading

from attach.targets import create_socket_directory

TOKEN = re.compile(rb"\$([^#]*)#..|[^$]", re.S)


def frame_packet(text):
    return b"$%s#%02x" % (text, sum(text) % 256)


class Proxy:
    """`on_request` and `on_reply` are given a packet's text, and return the bytes to pass on."""

    def __init__(self, address, on_request, on_reply):
        self.address, self.on_request, self.on_reply = address, on_request, on_reply
        self.requests = []

    def forward_request(self, text):
        self.requests.append(text)
        return self.on_request(text)

    def relay_packets(self, tool, server):
        routes = {tool: (server, self.forward_request), server: (tool, self.on_reply)}
        unread = {tool: b"", server: b""}
        while True:
            for source in select.select(list(routes), [], [])[0]:
                if not (received := source.recv(65536)):
                    return
                unread[source] += received
                destination, change = routes[source]
                while token := TOKEN.match(unread[source]):
                    unread[source] = unread[source][token.end():]
                    destination.sendall(token[0] if token[1] is None else change(token[1]))

    def accept_client(self, listener, server_address):
        with contextlib.suppress(OSError), listener.accept()[0] as tool:
            with socket.socket(socket.AF_UNIX) as server:
                server.connect(server_address)
                self.relay_packets(tool, server)


@contextlib.contextmanager
def start_proxy(target, on_request=frame_packet, on_reply=frame_packet):
    with create_socket_directory() as directory, socket.socket(socket.AF_UNIX) as listener:
        proxy = Proxy(str(directory / "proxy"), on_request, on_reply)
        listener.bind(proxy.address)
        listener.listen()
        threading.Thread(target=proxy.accept_client, args=(listener, target.address),
                         daemon=True).start()
        yield proxy


def find_write_requests(requests):
    """Returns the `requests` that may modify the target's registers or memory."""
    harmless = re.compile(rb"[?cg]|[mp][0-9a-f,]+|Hg[0-9a-fp.]+|q[fs]ThreadInfo|qSupported:.*"
                          rb"|qXfer:features:read:.*|qqemu.Supported|Qqemu.PhyMemMode:[01]"
                          rb"|qRcmd,%s[0-9a-f]*" % b"info ".hex().encode())
    return [request for request in requests if not harmless.fullmatch(request)]
