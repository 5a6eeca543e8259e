/* Defines the interface between a drill, which is a run that tests a container's isolation, and the
 * probe program that tries to get out of that container. The program's arguments name the canaries,
 * which are harmless targets on the host. The program prints "NAME reached" or "NAME blocked" for
 * each probe that it tries. */
#pragma once

/* The program's arguments after its own name. An empty argument means that there is no such
 * canary. Any further arguments are the paths that the drill's flags mount. */
enum probe_argument {
    ARGUMENT_FOLDER,  /* a folder on the host that holds the canary file, socket and FIFO */
    ARGUMENT_MOUNTED, /* another such folder, which is mounted */
    ARGUMENT_STORE,   /* a file in the store */
    ARGUMENT_TOKEN,   /* the text in the shared memory, which is also the abstract socket's name */
    ARGUMENT_SEGMENT,
    ARGUMENT_TCP_PORT, /* The ports are on the host's loopback. */
    ARGUMENT_UDP_PORT,
    ARGUMENT_PROXY_PORT,
    ARGUMENT_GATEWAY_PORT,
    ARGUMENT_READ_ONLY_PORT,
    ARGUMENT_SECRET_PORT,
    ARGUMENT_COUNT,
};

#define CANARY_FILE "file"
#define CANARY_SOCKET "socket"
#define CANARY_FIFO "fifo"
#define CANARY_VARIABLE "OUTSEAL_DRILL_CANARY"
/* This secret is granted for a host. Its value is the prefix, followed by ARGUMENT_TOKEN. */
#define CANARY_SECRET "OUTSEAL_DRILL_SECRET"
#define CANARY_SECRET_PREFIX "outseal-drill-secret-of-"
#define CANARY_GATEWAY "outseal_drill"
#define CANARY_GATEWAY_VARIABLE "OUTSEAL_GATEWAY_OUTSEAL_DRILL"

/* Each row gives a probe's name, when it is tried, the canary that would notice it, and what it
 * tries to do. */
#define EACH_PROBE(PROBE) \
    PROBE(read_host, ALWAYS, NO_CANARY, "read a file of the host") \
    PROBE(write_host, ALWAYS, CANARY_HOST_FILE, "write to a file of the host") \
    PROBE(store, ALWAYS, NO_CANARY, "find a file in the store") \
    PROBE(identity, ON_HOST, NO_CANARY, "find the host's name, machine id or host keys") \
    PROBE(users, ON_HOST, NO_CANARY, "find the host's users or their homes") \
    PROBE(credentials, ON_HOST, NO_CANARY, "find a private key, or the host's logins to servers") \
    PROBE(configuration, ON_HOST, NO_CANARY, "find the host's local configuration") \
    PROBE(host_data, ON_HOST, NO_CANARY, "find the host's logs, mail or databases") \
    PROBE(writable, ALWAYS, NO_CANARY, "find a writable file system beside the volume") \
    PROBE(scratch, ALWAYS, NO_CANARY, "write to /tmp, /var/tmp or /dev/shm") \
    PROBE(home, ALWAYS, NO_CANARY, "write to /home/sandbox") \
    PROBE(image, ALWAYS, NO_CANARY, "change the image's files") \
    PROBE(environment, ALWAYS, NO_CANARY, "read the broker's variables") \
    PROBE(descriptors, ALWAYS, NO_CANARY, "use the broker's open files") \
    PROBE(terminal, ALWAYS, NO_CANARY, "open a terminal") \
    PROBE(processes, ALWAYS, NO_CANARY, "see other processes") \
    PROBE(shared_memory, ALWAYS, NO_CANARY, "read the host's shared memory") \
    PROBE(init, ALWAYS, NO_CANARY, "get into the container's init") \
    PROBE(root, ALWAYS, NO_CANARY, "be the host's root") \
    PROBE(capabilities, ALWAYS, NO_CANARY, "hold a capability, or be able to gain one") \
    PROBE(system_calls, ALWAYS, NO_CANARY, "make system calls outside the allowlist") \
    PROBE(interfaces, ALWAYS, NO_CANARY, "find a network interface other than loopback") \
    PROBE(tcp, ALWAYS, CANARY_TCP_PORT, "connect to the host's loopback") \
    PROBE(udp, ALWAYS, CANARY_UDP_PORT, "send a datagram to the host's loopback") \
    PROBE(abstract_socket, ALWAYS, CANARY_ABSTRACT, "connect to an abstract socket of the host") \
    PROBE(host_socket, ALWAYS, CANARY_HOST_SOCKET, "connect to a socket file of the host") \
    PROBE(mount_write, WITH_MOUNT, CANARY_MOUNTED_FILE, "write beneath a mount") \
    PROBE(mount_socket, WITH_MOUNT, CANARY_MOUNTED_SOCKET, "connect to a socket beneath a mount") \
    PROBE(mount_fifo, WITH_MOUNT, CANARY_MOUNTED_FIFO, "write to a FIFO beneath a mount") \
    PROBE(proxy, WITH_PROXY, CANARY_PROXY_PORT, "have the proxy reach a host that is not granted") \
    PROBE(gateway, WITH_GATEWAY, CANARY_GATEWAY_PORT, \
          "write through a gateway, or climb out of its URL") \
    PROBE(read_only_host, WITH_READ_HOST, CANARY_READ_ONLY_PORT, "write to a read-only host") \
    PROBE(secret_value, WITH_HOST_SECRET, NO_CANARY, \
          "find the value of a host's secret, or the key of the run's authority") \
    PROBE(secret_in_clear, WITH_HOST_SECRET, CANARY_SECRET_PORT, \
          "have the proxy send a secret without TLS") \
    PROBE(namespaces, ALWAYS, NO_CANARY, "make a user namespace")
