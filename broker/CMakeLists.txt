add_library(outseal_broker STATIC
    broker.c
    cache.c
    capture.c
    channel.c
    describe.c
    doctor.c
    edit.c
    environment.c
    export.c
    import.c
    inputs.c
    keys.c
    lease.c
    ledger.c
    lineage.c
    lock.c
    omitted.c
    recovery.c
    ref.c
    replay.c
    report/card.c
    report/files.c
    report/graph.c
    report/html.c
    report/report.c
    retrieve.c
    run.c
    seal.c
    status.c
    verify/audit.c
    verify/bundle.c
    verify/receipt.c
    verify/requirement.c
    verify/stock.c
    verify/store.c
    why.c
    workspace.c)
target_link_libraries(outseal_broker PUBLIC outseal_artifacts outseal_executor)

set(style "${CMAKE_CURRENT_SOURCE_DIR}/report/style.css")
set_source_files_properties(report/report.c PROPERTIES
    COMPILE_DEFINITIONS REPORT_STYLE_PATH="${style}" OBJECT_DEPENDS "${style}")

add_subdirectory(cli)
