/* A stand-in for a shared executor: it tells each connection its revision. Usage: listener SOCKET [fail|hang|stubborn|forks] */
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

int main(int count, char **words) {
    const char *mode = count > 2 ? words[2] : "";
    if (*mode) fprintf(stderr, "told to %s\n", mode);
    if (!strcmp(mode, "fail")) return 3;
    if (!strcmp(mode, "hang")) pause();
    if (!strcmp(mode, "stubborn")) signal(SIGTERM, SIG_IGN);
    /* Its child keeps stderr open for a while after it has died. */
    if (!strcmp(mode, "forks") && !fork()) return sleep(2);
    signal(SIGPIPE, SIG_IGN);

    struct sockaddr_un address = { .sun_family = AF_UNIX };
    strncpy(address.sun_path, words[1], sizeof address.sun_path - 1);
    int listener = socket(AF_UNIX, SOCK_STREAM, 0);
    if (bind(listener, (struct sockaddr *)&address, sizeof address) || listen(listener, 64)) return 1;
    for (;;) {
        int connection = accept(listener, 0, 0);
        if (write(connection, REVISION, strlen(REVISION)) < 0) perror("write");
        close(connection);
    }
}
