add_executable(outseal
    arguments.c
    command_doctor.c
    command_edit.c
    command_files.c
    command_history.c
    command_run.c
    command_verify.c
    help.c
    main.c
    meter.c
    output.c
    report.c)
target_link_libraries(outseal PRIVATE outseal_broker)
set_target_properties(outseal PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")
install(TARGETS outseal)
