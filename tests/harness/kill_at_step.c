// Preloaded into a process, it sends that process SIGKILL just before its KILL_AT_STEP-th call that changes what a
// folder holds, or makes that durable.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

static atomic_int steps;

static void step(void) {
  const char *last = getenv("KILL_AT_STEP");
  if (last && ++steps >= atoi(last)) {
    kill(getpid(), SIGKILL);
    pause();
  }
}

#define COUNTED(name, parameters, arguments) \
  int name parameters {                      \
    step();                                  \
    int(*real) parameters = dlsym(RTLD_NEXT, #name); \
    return real arguments;                   \
  }

COUNTED(fsync, (int file), (file))
COUNTED(fdatasync, (int file), (file))
COUNTED(rename, (const char *from, const char *to), (from, to))
COUNTED(unlink, (const char *path), (path))
