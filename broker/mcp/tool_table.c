#include "broker/mcp/tool_table.h"

/* clang-format off */
#define SHELL_COMMAND \
    {"command", "string", "A command line or a script, for bash if there is one, or else sh.", .required = true}
#define COMMAND_ID {"id", "string", "The id that start_command gave.", .required = true}
#define STEP(help) {"step", "string", .description = help " An id, or ~N for before the last N changes."}
#define OFFSET {"offset", "integer", .description = "To go on: an earlier answer's next_offset."}

const struct tool tool_table[] = {
    {"run_code", tool_run_code, RUNS,
     "Run a program in a new container, and get its output and the files that it changed. Files in "
     "the working directory are kept for later calls; variables are not. Print what you want to "
     "see. To see a plot, save it in the working directory as a PNG file.",
     {{"code", "string", "The whole program.", .required = true},
      {"language", "string", .description = "python (the default), bash, sh or javascript."}},
     .in_session =
     "Run a program in the session, a container that stays alive between calls, and get its output "
     "and the files that changed. Files in the working directory are kept for later calls; "
     "variables are not. Print what you want to see. To see a plot, save it in the working "
     "directory as a PNG file."},
    {"run_command", tool_run_command, RUNS,
     "Run a shell command in a new container, and get its output and the files that it changed. "
     "Files in the working directory are kept for later calls; the current folder, exported "
     "variables and background processes are not.",
     {SHELL_COMMAND},
     .in_session =
     "Run a shell command in the session, a container that stays alive between calls, and get its "
     "output and the files that changed. Files in the working directory are kept for later calls; "
     "the current folder and exported variables are not. A process that it leaves in the "
     "background keeps running, but its output is lost, so use start_command for a server."},
    {"run_cell", tool_run_cell, RUNS_ALIKE,
     "Run Python as a notebook's cell. Variables and imports are kept for later cells, and fork and "
     "rollback apply to them. You get the last expression's value, and the pictures from plt.show() "
     "or display(). Files, limits and access are as for run_code.",
     {{"code", "string", "The cell. It may use await, !command and %pip.", .required = true}},
     .in_session = NULL},
    {"start_command", tool_start_command, STARTS, NULL,
     {SHELL_COMMAND,
      {"wait", "number", .description = "Seconds to wait in case it exits: 1 unless given, and at "
       "most 30."}},
     .in_session =
     "Start a shell command in the background of the session, such as a server, a watcher or a long "
     "build, and get its id and its first output. Do not end it with '&'. It shares files, memory "
     "and access with run_command, but has no timeout: it runs until it exits, stop_command stops "
     "it or the session ends. read_file, list_files and fork see what it writes only after any "
     "command has ended."},
    {"read_output", tool_read_output, READS, NULL,
     {COMMAND_ID,
      {"wait", "number", .description = "Seconds to wait for new output or the command's end: 0 "
       "unless given, and at most 30."}},
     .in_session =
     "Get what a background command has printed since the last read, and whether it still runs or "
     "how it ended. Of more than 8 KiB on a stream you get the start and the end, and "
     "dropped_bytes says how much is missing."},
    {"stop_command", tool_stop_command, WRITES, NULL,
     {COMMAND_ID},
     .in_session =
     "Kill a background command and the processes that it started, and get its last output and the "
     "files that changed."},
    {"write_file", tool_write_file, WRITES,
     "Create or replace one file in the working directory, with any folders that lead to it.",
     {{"path", "string", "Relative to the working directory, like src/main.py.", .required = true},
      {"content", "string", "All of its text.", .required = true, .takes_nul = true},
      {"base64", "boolean", .description = "Whether content is base64, for a binary file."},
      {"executable", "boolean", .description = "Whether it may be run as a program."}},
     .in_session =
     "Create or replace one file in the working directory, with any folders that lead to it. "
     "Running programs see the change at once."},
    {"edit_file", tool_edit_file, WRITES,
     "Replace exact text in a file of the working directory. Nothing changes unless old_string "
     "occurs exactly once. The file keeps its line ends, encoding and mode.",
     {{"path", "string", "Relative to the working directory.", .required = true},
      {"old_string", "string", "The text to replace, with its exact spaces.", .required = true},
      {"new_string", "string", "The text to put in its place.", .required = true},
      {"replace_all", "boolean", .description = "Whether to replace every occurrence."}},
     .in_session = NULL},
    {"read_file", tool_read_file, READS,
     "Read a file of the working directory. Text comes 16 KiB at a time, a picture as an image, and "
     "anything else as a link.",
     {{"path", "string", "Relative to the working directory.", .required = true},
      {"start_line", "integer", .description = "The first line to read, counting from 1."},
      {"end_line", "integer", .description = "The last line to read."},
      OFFSET,
      STEP("To read it as it was after an earlier step.")},
     .in_session = NULL},
    {"list_files", tool_list_files, READS,
     "List one folder of the working directory, with each file's size.",
     {{"path", "string", .description = "The folder. Leave it out for the top."},
      OFFSET,
      STEP("To list it as it was after an earlier step.")},
     .in_session = NULL},
    {"search", tool_search, READS,
     "Find lines by pattern, as PATH:LINE:TEXT, or files by glob alone. It skips .git, caches, binary "
     "files and what .gitignore names.",
     {{"pattern", "string", .description = "A Perl regular expression for one line. Begin with (?i) "
       "to ignore case."},
      {"glob", "string", .description = "Which files, like *.py or src/**/*.{c,h}."},
      {"path", "string", .description = "The folder or file to search, if not everything."},
      {"all", "boolean", .description = "Whether to include caches and ignored files."},
      OFFSET,
      STEP("To search an earlier step.")},
     .in_session = NULL},
    {"diff", tool_diff, READS,
     "Show how the files changed between two steps, as a unified diff. By default it shows the last "
     "change.",
     {{"since", "string", .description = "The older step. An id, ~N, or a channel."},
      STEP("The newer step, if not now."),
      {"path", "string", .description = "Only this file or folder."},
      OFFSET},
     .in_session = NULL},
    {"history", tool_history, READS,
     "List the steps so far, newest first, with their ids and outcomes, and the channels that there "
     "are.",
     {{"limit", "integer", .description = "How many steps: 20 unless given, and at most 100."},
      {"before", "integer", .description = "For older steps: an earlier answer's next_before."}},
     .in_session = NULL},
    {"fork", tool_fork, WRITES,
     "Copy the files to a new channel, to try something without touching the original. Then give "
     "the new name as channel to the other tools.",
     {{"new_channel", "string", "Its name, of letters, digits, '.', '_' and '-'.", .required = true},
      STEP("To start from an earlier step.")},
     .in_session =
     "Copy the files to a new channel, to try something without touching the original. Then give "
     "the new name as channel to the other tools. Running processes are not copied."},
    {"rollback", tool_rollback, WRITES,
     "Put every file back as it was after an earlier step. Nothing is lost: a rollback is one more "
     "step, so a second one with no step undoes the first. To go further back, name a step.",
     {STEP("Where to go back to, if not to before the last change.")},
     .in_session =
     "Put every file back as it was after an earlier step. This restarts the session, which ends "
     "every process in it. No kept file is lost: a rollback is one more step, so a second one with "
     "no step undoes the first. To go further back, name a step."},
    {"verify", tool_verify, READS,
     "Check the signatures and the content of the files as they are now, and of every step that led "
     "to them.",
     {{"require", "string", .description = "What else must hold, with commas between: success, "
       "all-success, no-network, pinned-image, fresh, hermetic, complete."},
      STEP("To check an earlier step.")},
     .in_session = NULL},
    {0},
};
/* clang-format on */
