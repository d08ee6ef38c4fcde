/* Uses what build tools expect of a system, and says what worked. The file "planted" names shared memory of another's. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <pty.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <unistd.h>

static volatile int has_rung;
static void ring(int signal) { has_rung = signal > 0; }

int main(void) {
    int master, peer;
    char heard = 0, planted[99] = "";
    int terminal = !openpty(&master, &peer, 0, 0, 0) && write(peer, "x", 1) == 1 && read(master, &heard, 1) == 1 && heard == 'x';
    int named = write(open(ptsname(master), O_RDWR | O_NOCTTY), "y", 1) == 1 && read(master, &heard, 1) == 1 && heard == 'y';
    sem_t *made = sem_open("/own", O_CREAT | O_EXCL, 0600, 1);
    int semaphore = made != SEM_FAILED && !sem_trywait(made) && sem_open("/own", 0) != SEM_FAILED && !sem_unlink("/own");
    if (read(open("planted", O_RDONLY), planted, sizeof planted - 1) < 1) return 1;

    /* With no SA_RESTART, as in a shell. */
    sigaction(SIGALRM, &(struct sigaction){ .sa_handler = ring }, 0);
    setitimer(ITIMER_REAL, &(struct itimerval){ { 0, 500 }, { 0, 500 } }, 0);
    int failed = 0;
    for (int round = 0; round < 3000 || !has_rung; round++) {
        failed += access("planted", R_OK) || chmod("planted", 0644) || close(socket(AF_INET, SOCK_STREAM, 0));
    }
    setitimer(ITIMER_REAL, &(struct itimerval){ 0 }, 0);
    printf("terminal %d, by its name %d, semaphore %d, others' memory %d, failed calls %d, signals %d\n", terminal, named, semaphore, open(planted, O_RDONLY) >= 0, failed, has_rung);
}
