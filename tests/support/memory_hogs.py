"""Holds Python source that uses kernel memory. A test appends such a program to START."""

START = """
import array, contextlib, ctypes, fcntl, mmap, os, socket, subprocess, sys, time
MIB, kept = 1 << 20, []
libc = ctypes.CDLL(None, use_errno=True)
libc.mmap.restype = ctypes.c_void_p
libc.mmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t, *[ctypes.c_int] * 3, ctypes.c_long]

def fill(sender, piece=1 << 16):
    sender.setblocking(False)
    with contextlib.suppress(BlockingIOError):
        for _ in range(1000):
            sender.send(bytes(piece))

def memfd():
    fd = os.memfd_create("m")
    os.write(fd, bytes(2 * MIB))
    time.sleep(0.003)
    return fd
"""

TCP = """
server = socket.create_server(("127.0.0.1", 0))
sent = 0
while sent < 200 * MIB and len(kept) < 400:
    client = socket.create_connection(server.getsockname())
    kept.append((client, server.accept()))
    client.setblocking(False)
    with contextlib.suppress(BlockingIOError):
        while True:
            sent += client.send(bytes(1 << 16))
"""
