"""Python source with which code in a container speaks to its proxy over a bare socket."""

RAW = r"""
import socket, ssl, sys, time
def send(head):
    peer = socket.create_connection(("127.0.0.1", 3128), timeout=20)
    peer.sendall(head if isinstance(head, bytes) else head.encode())
    return peer
def status(peer):
    head = b""
    while not head.endswith(b"\r\n\r\n") and (byte := peer.recv(1)):
        head += byte
    return head.decode().partition("\r\n")[0]
def tunnel(target):
    peer = send(f"CONNECT {target} HTTP/1.1\r\n\r\n")
    assert " 200 " in (line := status(peer)), line
    return peer
def hello(name):
    out = ssl.MemoryBIO()
    context = ssl._create_unverified_context()
    try:
        context.wrap_bio(ssl.MemoryBIO(), out, server_hostname=name).do_handshake()
    except ssl.SSLWantReadError:
        return out.read()
"""
