/*
 * Programs whose CPU time is known, or hard to follow.
 *
 *   workload spin MS          works for MS milliseconds of CPU time
 *   workload chain            threads that each work for 2 ms and start a successor, for ever
 *   workload tree SEED FILE   a random tree of threads, forks, orphans and execs; each process appends its CPU time,
 *                             in nanoseconds, to FILE, and the root ends last
 *   workload lock N           N threads that take turns with one lock, for ever
 *   workload idle N           N threads that sleep, and a main thread that spins for ever
 *   workload sleepers N       N child processes that sleep until it ends
 *   workload pingpong N       two processes pass a byte back and forth N times; it prints the nanoseconds for each
 *   workload faults N         threads, one after another, that each touch N pages and end, for ever
 *   workload named NAME       spins for ever under that name
 *   workload                  does nothing
 */
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { DEPTH = 3, STEPS = 5, ROOT_STEPS = 14 };

static const char *log_path;

static long long now(clockid_t clock)
{
	struct timespec time;
	clock_gettime(clock, &time);
	return time.tv_sec * 1000000000LL + time.tv_nsec;
}

static void spin(long milliseconds)
{
	long long end = now(CLOCK_THREAD_CPUTIME_ID) + milliseconds * 1000000;
	while (now(CLOCK_THREAD_CPUTIME_ID) < end)
		for (volatile int i = 0; i < 20000; i++)
			;
}

static void *spin_in_thread(void *milliseconds)
{
	spin((long)milliseconds);
	return NULL;
}

static void *link_of_chain(void *unused)
{
	pthread_t next;
	spin(2);
	while (pthread_create(&next, NULL, link_of_chain, NULL))
		;
	pthread_detach(next);
	return unused;
}

static void log_time(void)
{
	dprintf(open(log_path, O_WRONLY | O_APPEND | O_CREAT, 0666), "%lld\n", now(CLOCK_PROCESS_CPUTIME_ID));
}

static void grow(unsigned seed, int depth, int steps);

static void live_and_exit(unsigned seed, int depth)
{
	grow(seed, depth, STEPS);
	log_time();
	_exit(0);
}

static void exec_branch(unsigned seed, int depth)
{
	char seed_text[16], depth_text[16];
	sprintf(seed_text, "%u", seed);
	sprintf(depth_text, "%d", depth);
	execl("/proc/self/exe", "workload", "branch", seed_text, log_path, depth_text, NULL);
	_exit(1);
}

static void grow(unsigned seed, int depth, int steps)
{
	for (int step = 0; step < steps; step++) {
		int kind = rand_r(&seed) % (depth > 0 ? 7 : 3);
		long length = 1 + rand_r(&seed) % (rand_r(&seed) % 4 ? 8 : 60);
		unsigned child_seed = rand_r(&seed);
		pthread_t thread;
		pid_t child;

		switch (kind) {
		case 0:
			spin(length);
			break;
		case 1:
			usleep(length * 1000);
			break;
		case 2:
			pthread_create(&thread, NULL, spin_in_thread, (void *)length);
			spin(length / 2);
			pthread_join(thread, NULL);
			break;
		default:
			child = fork();
			if (child == 0 && kind == 3)
				exec_branch(child_seed, depth - 1);
			/* Kind 4 leaves an orphan at once, and kind 5 one when its parent ends. */
			if (child == 0 && kind == 4 && fork() != 0)
				live_and_exit(0, -1);
			if (child == 0)
				live_and_exit(child_seed, depth - 1);
			if (kind != 5)
				waitpid(child, NULL, 0);
		}
		if (depth < 0)
			return;
	}
}

static void tree(unsigned seed)
{
	int all_ended[2];
	char byte;

	if (pipe(all_ended))
		exit(1);
	grow(seed, DEPTH, ROOT_STEPS);
	close(all_ended[1]);
	while (read(all_ended[0], &byte, 1) > 0)
		;
	log_time();
}

static void *hold_lock(void *unused)
{
	static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

	for (;;) {
		pthread_mutex_lock(&lock);
		spin(20);
		pthread_mutex_unlock(&lock);
		/* Otherwise it would have the lock again before any other thread is awake. */
		usleep(100);
	}
	return unused;
}

static void *sleep_for_ever(void *unused)
{
	for (;;)
		pause();
	return unused;
}

static void start_threads(long count, void *(*work)(void *))
{
	pthread_attr_t small;
	pthread_t thread;

	pthread_attr_init(&small);
	pthread_attr_setstacksize(&small, 64 << 10);
	while (count--)
		if (pthread_create(&thread, &small, work, NULL))
			exit(1);
}

static void start_sleepers(long count)
{
	while (count--) {
		if (fork() == 0) {
			prctl(PR_SET_PDEATHSIG, SIGKILL);
			sleep_for_ever(NULL);
		}
	}
}

static void pingpong(long rounds)
{
	int there[2], back[2];
	char byte = 0;
	long long start;

	if (pipe(there) || pipe(back))
		exit(1);
	if (fork() == 0) {
		close(there[1]);
		while (read(there[0], &byte, 1) == 1 && write(back[1], &byte, 1) == 1)
			;
		_exit(0);
	}
	start = now(CLOCK_MONOTONIC);
	for (long round = 0; round < rounds; round++)
		if (write(there[1], &byte, 1) != 1 || read(back[0], &byte, 1) != 1)
			exit(1);
	printf("%.1f\n", (double)(now(CLOCK_MONOTONIC) - start) / rounds);
}

static void *touch_pages(void *pages)
{
	long bytes = 4096 * (long)pages;
	char *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	prctl(PR_SET_NAME, "toucher");
	madvise(memory, bytes, MADV_NOHUGEPAGE);
	for (long offset = 0; offset < bytes; offset += 4096)
		memory[offset] = 1;
	munmap(memory, bytes);
	return NULL;
}

static void touch_in_threads(long pages)
{
	for (pthread_t thread;; usleep(20000))
		if (pthread_create(&thread, NULL, touch_pages, (void *)pages) || pthread_join(thread, NULL))
			exit(1);
}

int main(int count, char **words)
{
	const char *mode = count > 1 ? words[1] : "";

	log_path = count > 3 ? words[3] : NULL;
	if (!strcmp(mode, "spin")) {
		spin(atol(words[2]));
	} else if (!strcmp(mode, "chain")) {
		link_of_chain(NULL);
		pause();
	} else if (!strcmp(mode, "lock")) {
		start_threads(atol(words[2]), hold_lock);
		sleep_for_ever(NULL);
	} else if (!strcmp(mode, "idle")) {
		start_threads(atol(words[2]), sleep_for_ever);
		for (;;)
			spin(1000);
	} else if (!strcmp(mode, "sleepers")) {
		start_sleepers(atol(words[2]));
		sleep_for_ever(NULL);
	} else if (!strcmp(mode, "pingpong")) {
		pingpong(atol(words[2]));
	} else if (!strcmp(mode, "faults")) {
		touch_in_threads(atol(words[2]));
	} else if (!strcmp(mode, "named")) {
		prctl(PR_SET_NAME, words[2]);
		for (;;)
			spin(1000);
	} else if (!strcmp(mode, "tree")) {
		tree(atoi(words[2]));
	} else if (!strcmp(mode, "branch")) {
		live_and_exit(strtoul(words[2], NULL, 10), atoi(words[4]));
	}
	return 0;
}
