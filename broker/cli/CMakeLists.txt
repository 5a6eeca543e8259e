add_executable(outseal
    arguments.c
    cancel.c
    command_bundle.c
    command_doctor.c
    command_edit.c
    command_files.c
    command_grants.c
    command_history.c
    command_image.c
    command_keys.c
    command_replay.c
    command_report.c
    command_run.c
    command_serve.c
    command_token.c
    command_verify.c
    command_why.c
    findings.c
    help.c
    main.c
    meter.c
    opening.c
    output.c
    present.c
    run_flags.c)
target_link_libraries(outseal PRIVATE outseal_broker outseal_http outseal_mcp)
set_target_properties(outseal PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")
install(TARGETS outseal)
