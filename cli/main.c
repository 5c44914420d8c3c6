// The tvmlite command: its table of commands, its signals, and its exit status.
#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/commands.h"
#include "cli/inputs/shapes.h"
#include "cli/links.h"
#include "cli/results.h"
#include "cli/terminal.h"

static const Command COMMANDS[] = {
    {"run", "PROG [-i INPUT]... [-w WEIGHTS]... [-o FILE]",
     "Run a program, and print its result or write it to a file",
     "  tvmlite run add.tir -i x=a.npy -i 'y=[[1, 2], [3, 4]]'\n"
     "  tvmlite run model.tir -w weights.safetensors -i cat.jpg --top 5\n"
     "  tvmlite run model.tbc --fill random -o result.npz\n"
     "  tvmlite run model.tir -i inputs.npz --check-nan\n"
     "  tvmlite run pipeline.tir --link net=model.onnx -i photo.jpg -o mask.png\n"
     "  tvmlite run cbrt.tir -i x=8 --link libm.so.6\n"
     "  echo 'def @main() { 6 * 7 }' | tvmlite run -\n",
     FLAGS_LOAD | FLAGS_BIND | FLAGS_CALL | FLAGS_OUTPUT | FLAGS_TOP | FLAGS_INSPECT |
         FLAGS_PROFILE | FLAGS_LINK,
     command_run},
    {"check", "PROG", "Verify a program, and print each function's signature",
     "  tvmlite check model.tir\n", FLAGS_LOAD | FLAGS_LINK, command_check},
    {"build", "PROG -o FILE.tbc [-w WEIGHTS]...", "Save a program and its weights as bytecode",
     "  tvmlite build model.tir -w weights.npz -o model.tbc\n"
     "  tvmlite build model.onnx --quantize int8 -i sample.npz -o small.tbc\n",
     FLAGS_LOAD | FLAGS_BIND | FLAGS_INPUT | FLAGS_OUTPUT | FLAGS_LINK, command_build},
    {"dis", "PROG [--plan] [-w WEIGHTS]...", "List a program's bytecode, or its plan",
     "  tvmlite dis model.tbc\n"
     "  tvmlite dis -O0 model.tir\n"
     "  tvmlite dis --plan model.tir -w weights.npz\n",
     FLAGS_LOAD | FLAGS_BIND | FLAGS_PLAN | FLAGS_LINK, command_dis},
    {"import", "MODEL.onnx -o FILE.tir",
     "Write an ONNX model as Relay text, with its weights in FILE.safetensors",
     "  tvmlite import model.onnx -o model.tir\n"
     "  tvmlite run model.tir -w model.safetensors -i inputs.npz\n",
     FLAGS_LOAD | FLAGS_OUTPUT, command_import},
    {"graph", "PROG", "Draw a program, as DOT for Graphviz",
     "  tvmlite graph model.tir | dot -Tsvg -o model.svg\n", FLAGS_LOAD | FLAGS_LINK,
     command_graph},
    {"bench", "PROG [-i INPUT]... [-w WEIGHTS]...", "Time a program's warm calls",
     "  tvmlite bench model.tir -w weights.npz --fill random\n"
     "  tvmlite bench model.tbc -i x=batch.npy --threads 1 --json\n"
     "  tvmlite bench model.tbc --fill random --profile\n",
     FLAGS_LOAD | FLAGS_BIND | FLAGS_CALL | FLAGS_JSON | FLAGS_PROFILE | FLAGS_LINK, command_bench},
    {"repl", "[FILE]...", "Evaluate lines as they are typed, which tvmlite alone does too",
     "  tvmlite repl model.tir weights.npz\n"
     "  printf 'let %x = 6;\\n%x * 7\\n' | tvmlite repl\n",
     FLAGS_REPL | FLAGS_LINK, command_repl},
    {"ops", "[OPERATOR]...", "List the operators, or describe some",
     "  tvmlite ops\n"
     "  tvmlite ops nn.conv2d\n",
     0, command_ops},
    {0},
};

static void print_help(void) {
    fputs("tvmlite runs tensor programs.\n\nusage: tvmlite COMMAND [OPTION]...\n\ncommands:\n",
          stdout);
    for (const Command *command = COMMANDS; command->name; command++) {
        printf("  %-7s%s\n", command->name, command->summary);
    }
    fputs("\nPROG is Relay text (.tir), bytecode (.tbc), an ONNX model (.onnx), or - for "
          "standard input.\n"
          "`tvmlite COMMAND --help` gives a command's options, and `tvmlite --version` the "
          "version.\n\nexample:\n  echo 'def @main() { 6 * 7 }' | tvmlite run -\n",
          stdout);
}

static tl_vm *_Atomic interruptible;

static void interrupt(int signal_number) {
    (void)signal_number;
    tl_interrupt(interruptible); // NOLINT(bugprone-signal-handler): it only stores to an atomic
}

static void set_up_signals(tl_vm *vm) {
    interruptible = vm;
    // The first Ctrl-C also ends a read that is waiting, and a second one ends the process.
    sigaction(SIGINT, &(struct sigaction){.sa_handler = interrupt, .sa_flags = SA_RESETHAND}, NULL);
    // Output that cannot be written then fails its call instead of ending the process.
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
}

static bool dispatch(Session *session, int count, char **words) {
    if (count == 0) {
        return dispatch(session, 1, (char *[]){"repl", NULL});
    }
    const char *name = words[0];
    if (strcmp(name, "help") == 0 && count > 1 && strcmp(words[1], name) != 0) {
        return dispatch(session, 2, (char *[]){words[1], "--help", NULL});
    }
    if (strcmp(name, "--help") == 0 || strcmp(name, "-h") == 0 || strcmp(name, "help") == 0) {
        print_help();
        return true;
    }
    if (strcmp(name, "--version") == 0) {
        printf("tvmlite %s\n", tl_version());
        return true;
    }
    const Command *command = COMMANDS;
    while (command->name && strcmp(command->name, name) != 0) {
        command++;
    }
    if (!command->name) {
        session_report(session, EXIT_USAGE, "there is no command '%s'", name);
        return strchr(name, '.') ? fail_within("to run it: tvmlite run %s", name)
                                 : fail_within("see `tvmlite --help`");
    }
    if (!options_parse(session, command, count, words)) {
        return false;
    }
    if (session->options.wants_help) {
        options_print_help(command);
        return true;
    }
    return command->run(session);
}

// errno would not tell, since other calls may have followed the write that failed.
static bool reader_has_gone(void) {
    struct pollfd output = {STDOUT_FILENO, POLLOUT};
    return poll(&output, 1, 0) > 0 && output.revents & (POLLERR | POLLHUP);
}

// A reader that has gone, such as `head`, has had all that it wants.
static void finish_output(Session *session) {
    if ((fflush(stdout) != 0 || ferror(stdout)) && errno != EPIPE && !reader_has_gone()) {
        session_report(session, EXIT_INPUT, "cannot write standard output: %s", strerror(errno));
    }
}

int main(int count, char **words) {
    setvbuf(stderr, NULL, _IOLBF, 0);
    Session session = {0};
    if (tl_vm_create(NULL, &session.vm) != TL_OK) {
        session_report(&session, EXIT_RUNTIME, "out of memory");
        return session.exit_status;
    }
    set_up_signals(session.vm);
    if (dispatch(&session, count > 0 ? count - 1 : 0, words + 1)) {
        finish_output(&session);
    }
    progress_hide();
    interruptible = NULL;
    free(session.options.given);
    links_release(&session.options);
    shapes_release(&session.options);
    results_release(&session.options);
    tl_value_release(session.piped);
    tl_module_release(session.module);
    tl_vm_release(session.vm);
    return session.exit_status;
}
