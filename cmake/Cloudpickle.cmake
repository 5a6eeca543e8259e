# Finds cloudpickle, which the cell runner embeds. This sets CLOUDPICKLE_SOURCE, CLOUDPICKLE_LICENCE
# and CELL_PYTHON, which is the Python that packs the runner.
set(OUTSEAL_CLOUDPICKLE_DIR "" CACHE PATH
    "A folder that has cloudpickle 3.1 or later and its .dist-info, as pip installs them")
set(cloudpickle_pin "cloudpickle==3.1.3")
set(cloudpickle_sha256 1654f4f18e416447210a63c5c25a135d65a292156aa5fa519dfa4baf7726dddb)

# The runner has bytecode for the Python that packs it, and the host image uses the system's Python.
find_program(CELL_PYTHON python3 HINTS /usr/bin)
if(NOT CELL_PYTHON)
    message(FATAL_ERROR "The build needs Python 3. On Debian or Ubuntu, run:\n"
                        "  sudo apt install python3 python3-pip\n")
endif()
# pip's build sets Python_EXECUTABLE to the Python that has the build's requirements.
find_program(python_on_path python3 NO_CACHE)
set(pythons ${Python_EXECUTABLE} "${CELL_PYTHON}" "${python_on_path}")

# Takes cloudpickle from `folder`, unless one was found already or this one is too old.
function(take_cloudpickle folder)
    set(source "${folder}/cloudpickle/cloudpickle.py")
    if(CLOUDPICKLE_SOURCE OR NOT EXISTS "${source}")
        return()
    endif()
    file(STRINGS "${folder}/cloudpickle/__init__.py" version REGEX "^__version__")
    string(REGEX MATCH "[0-9]+\\.[0-9]+" version "${version}")
    file(GLOB_RECURSE licences "${folder}/cloudpickle-*-info/LICENSE*")
    if(version VERSION_GREATER_EQUAL 3.1 AND licences)
        list(GET licences 0 licence)
        # The files are copied, because pip removes the environment in which it builds.
        configure_file("${source}" "${GENERATED_DIR}/cloudpickle.py.txt" COPYONLY)
        configure_file("${licence}" "${GENERATED_DIR}/LICENSE.cloudpickle" COPYONLY)
        set(CLOUDPICKLE_SOURCE "${GENERATED_DIR}/cloudpickle.py.txt" PARENT_SCOPE)
        set(CLOUDPICKLE_LICENCE "${GENERATED_DIR}/LICENSE.cloudpickle" PARENT_SCOPE)
    endif()
endfunction()

if(OUTSEAL_CLOUDPICKLE_DIR)
    take_cloudpickle("${OUTSEAL_CLOUDPICKLE_DIR}")
    set(complaint "${OUTSEAL_CLOUDPICKLE_DIR} does not have it, with its licence.")
else()
    set(fetched "${PROJECT_BINARY_DIR}/cloudpickle/${cloudpickle_sha256}")
    take_cloudpickle("${fetched}")
    foreach(python IN LISTS pythons)
        if(NOT CLOUDPICKLE_SOURCE)
            execute_process(COMMAND "${python}" -B -c
                "import cloudpickle, os; print(os.path.dirname(cloudpickle.__path__[0]))"
                OUTPUT_VARIABLE folder OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
            take_cloudpickle("${folder}")
        endif()
    endforeach()
    foreach(python IN LISTS pythons)
        if(NOT CLOUDPICKLE_SOURCE)
            file(WRITE "${fetched}/requirements.txt"
                 "${cloudpickle_pin} --hash=sha256:${cloudpickle_sha256}\n")
            execute_process(COMMAND "${python}" -m pip download --quiet --no-deps --only-binary=:all:
                --require-hashes -r requirements.txt WORKING_DIRECTORY "${fetched}"
                RESULT_VARIABLE failed OUTPUT_QUIET ERROR_VARIABLE complaint)
            if(NOT failed)
                file(GLOB wheel "${fetched}/*.whl")
                file(ARCHIVE_EXTRACT INPUT "${wheel}" DESTINATION "${fetched}")
                take_cloudpickle("${fetched}")
            endif()
        endif()
    endforeach()
    set(complaint "It is not installed, and pip could not fetch it:\n  ${complaint}")
endif()

if(NOT CLOUDPICKLE_SOURCE)
    message(FATAL_ERROR "The build needs cloudpickle 3.1 or later. ${complaint}\n"
        "To let the build fetch it on Debian or Ubuntu, run:\n  sudo apt install python3-pip\n"
        "Without a network, unpack its wheel into a folder, and configure with "
        "-DOUTSEAL_CLOUDPICKLE_DIR=FOLDER.\n")
endif()
