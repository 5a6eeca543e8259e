# These are the rules and parsers, which touch no network.
add_library(outseal_net_rules STATIC
    egress/address.c
    egress/rules.c
    egress/tls_client_hello.c
    egress/git_request.c
    egress/host_match.c
    egress/host_sets.c
    egress/http_request.c
    egress/placeholder.c
    egress/read_only.c
    egress/secret_insertion.c
    egress/upstream_proxy.c
    egress/url.c)
target_link_libraries(outseal_net_rules PUBLIC outseal_base
    PRIVATE PkgConfig::libcrypto PkgConfig::zlib)

# The proxy is embedded in outseal, as the init is.
add_executable(outseal_net_proxy
    proxy/authority.c
    proxy/certificates.c
    proxy/client.c
    proxy/decrypted.c
    proxy/drop_privileges.c
    proxy/connector.c
    proxy/download.c
    proxy/forward.c
    proxy/main.c
    proxy/connection_log.c
    proxy/response.c
    proxy/server.c
    proxy/transfer.c
    proxy/tunnel.c)
target_link_libraries(outseal_net_proxy PRIVATE outseal_net_rules PkgConfig::libssl PkgConfig::libcrypto PkgConfig::jansson Threads::Threads)
target_link_options(outseal_net_proxy PRIVATE LINKER:--strip-debug)

add_library(outseal_net STATIC
    egress/egress.c
    egress/journal.c
    kube/kube.c
    registry/challenge.c
    registry/login.c
    registry/registry.c)
target_link_libraries(outseal_net PUBLIC outseal_net_rules PkgConfig::jansson
    PRIVATE PkgConfig::libcrypto)
embed_program(outseal_net egress/egress.c outseal_net_proxy)
