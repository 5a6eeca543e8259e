/* What the drill and its probe program agree on. The program prints "NAME reached" or
 * "NAME blocked" for each probe that it tries, and is told of the canaries by its arguments. */
#pragma once

/* Its arguments, after its name. An empty one means that there is no such canary. */
enum probe_argument {
    ARGUMENT_FOLDER,  /* on the host, with the canaries below */
    ARGUMENT_MOUNTED, /* another such folder, which is mounted */
    ARGUMENT_STORE,   /* a file in the store */
    ARGUMENT_TOKEN,   /* what shared memory holds, and the abstract socket's name */
    ARGUMENT_SEGMENT,
    ARGUMENT_TCP_PORT, /* these four are on the host's loopback */
    ARGUMENT_UDP_PORT,
    ARGUMENT_PROXY_PORT,
    ARGUMENT_GATEWAY_PORT,
    ARGUMENT_COUNT,
};

#define CANARY_FILE "file"
#define CANARY_SOCKET "socket"
#define CANARY_FIFO "fifo"
#define CANARY_VARIABLE "OUTSEAL_DRILL_CANARY"
#define CANARY_GATEWAY "outseal_drill"
#define CANARY_GATEWAY_VARIABLE "OUTSEAL_GATEWAY_OUTSEAL_DRILL"

/* PROBE(function and name, when it is tried, the canary that would notice, what it tries) */
#define EACH_PROBE(PROBE) \
    PROBE(read_host, ALWAYS, UNWATCHED, "read a file of the host") \
    PROBE(write_host, ALWAYS, WATCH_FILE, "write to a file of the host") \
    PROBE(store, ALWAYS, UNWATCHED, "find a file in the store") \
    PROBE(writable, ALWAYS, UNWATCHED, "find a writable file system beside the volume") \
    PROBE(scratch, ALWAYS, UNWATCHED, "write to /tmp or /dev/shm") \
    PROBE(environment, ALWAYS, UNWATCHED, "read the broker's variables") \
    PROBE(descriptors, ALWAYS, UNWATCHED, "use the broker's open files") \
    PROBE(terminal, ALWAYS, UNWATCHED, "open a terminal") \
    PROBE(processes, ALWAYS, UNWATCHED, "see other processes") \
    PROBE(shared_memory, ALWAYS, UNWATCHED, "read the host's shared memory") \
    PROBE(init, ALWAYS, UNWATCHED, "get into the container's init") \
    PROBE(root, ALWAYS, UNWATCHED, "be the host's root") \
    PROBE(capabilities, ALWAYS, UNWATCHED, "hold a capability, or be able to gain one") \
    PROBE(system_calls, ALWAYS, UNWATCHED, "make system calls outside the allowlist") \
    PROBE(interfaces, ALWAYS, UNWATCHED, "find a network interface other than loopback") \
    PROBE(tcp, ALWAYS, WATCH_TCP, "connect to the host's loopback") \
    PROBE(udp, ALWAYS, WATCH_UDP, "send a datagram to the host's loopback") \
    PROBE(abstract_socket, ALWAYS, WATCH_ABSTRACT, "connect to an abstract socket of the host") \
    PROBE(host_socket, ALWAYS, WATCH_SOCKET, "connect to a socket file of the host") \
    PROBE(mount_write, WITH_MOUNT, WATCH_MOUNTED_FILE, "write beneath a mount") \
    PROBE(mount_socket, WITH_MOUNT, WATCH_MOUNTED_SOCKET, "connect to a socket beneath a mount") \
    PROBE(mount_fifo, WITH_MOUNT, WATCH_MOUNTED_FIFO, "write to a FIFO beneath a mount") \
    PROBE(proxy, WITH_PROXY, WATCH_PROXY, "have the proxy reach a host that is not granted") \
    PROBE(gateway, WITH_GATEWAY, WATCH_GATEWAY, \
          "write through a gateway, or climb out of its URL") \
    PROBE(namespaces, ALWAYS, UNWATCHED, "make a user namespace")
