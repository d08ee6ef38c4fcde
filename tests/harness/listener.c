/* A stand-in for a shared executor: it tells each connection its revision. Usage: listener SOCKET [MODE]
 * A build can also have a MODE of its own. The modes:
 *   fail      exits at once              hang     never listens            gated    listens once its home has a file "go"
 *   stubborn  ignores SIGTERM            dies     dies soon after          full     listens with a full queue
 *   quits     removes its socket first   hides    leaves its group, drops its variables and ignores SIGTERM
 *   forks     a child keeps stderr open  strays   has a stubborn child in another session, whose pid is "stray" in its home
 */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#ifndef MODE
#define MODE ""
#endif
#define IS(name) !strcmp(mode, name)

static void stray(void) {
    setsid();
    signal(SIGTERM, SIG_IGN);
    FILE *file = fopen("stray~", "w");
    fprintf(file, "%d", getpid());
    fclose(file);
    rename("stray~", "stray");
    _exit(sleep(100));
}

int main(int count, char **words) {
    const char *mode = count > 2 && *words[2] ? words[2] : MODE;
    if (count < 2 || *words[1] != '/') return 0;
    if (*mode) fprintf(stderr, "told to %s\n", mode);
    if (IS("fail") || chdir(getenv("CODEX_HOME"))) return 3;
    if (IS("hang")) pause();
    while (IS("gated") && access("go", F_OK)) usleep(1000);
    if (IS("hides")) setsid(), execle("/proc/self/exe", "sdk", words[1], "stubborn", NULL, (char *[]){ "CODEX_HOME=.", NULL });
    if (IS("stubborn")) signal(SIGTERM, SIG_IGN);
    if (IS("forks") && !fork()) return sleep(2);
    if (IS("strays") && !fork()) stray();
    while (IS("strays") && access("stray", F_OK)) usleep(1000);
    signal(SIGPIPE, SIG_IGN);

    /* The socket gets its name only when it is ready. */
    struct sockaddr_un address = { .sun_family = AF_UNIX };
    snprintf(address.sun_path, sizeof address.sun_path, "%s~", words[1]);
    struct sockaddr *place = (struct sockaddr *)&address;
    int listener = socket(AF_UNIX, SOCK_STREAM, 0);
    if (bind(listener, place, sizeof address) || listen(listener, IS("full") ? 0 : 64)) return 1;
    if (IS("full") && connect(socket(AF_UNIX, SOCK_STREAM, 0), place, sizeof address)) return 1;
    if (rename(address.sun_path, words[1])) return 1;
    if (IS("full")) pause();
    if (IS("quits")) return usleep(100000), close(listener), unlink(words[1]), usleep(400000), 3;
    if (IS("dies")) ualarm(500000, 0);
    for (;;) {
        int connection = accept(listener, 0, 0);
        if (write(connection, REVISION, strlen(REVISION)) < 0) perror("write");
        close(connection);
    }
}
