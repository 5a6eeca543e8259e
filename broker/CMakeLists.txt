add_library(outseal_broker STATIC
    broker.c
    cache.c
    capture.c
    channel.c
    describe.c
    doctor.c
    edit.c
    environment.c
    inputs.c
    lease.c
    lock.c
    recovery.c
    ref.c
    retrieve.c
    run.c
    seal.c
    status.c
    verify_lineage.c
    verify_receipt.c
    workspace.c)
target_link_libraries(outseal_broker PUBLIC outseal_artifacts outseal_executor)

add_subdirectory(cli)
