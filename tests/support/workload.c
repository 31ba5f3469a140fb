/*
 * Programs whose CPU time is known, or hard to follow.
 *
 *   workload spin MS          works for MS milliseconds of CPU time
 *   workload chain            threads that each work for 2 ms and start a successor, for ever
 *   workload tree SEED FILE   a random tree of threads, forks, orphans and execs; each process appends its CPU time,
 *                             in nanoseconds, to FILE, and the root ends last
 *   workload                  does nothing
 */
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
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

int main(int count, char **words)
{
	const char *mode = count > 1 ? words[1] : "";

	log_path = count > 3 ? words[3] : NULL;
	if (!strcmp(mode, "spin")) {
		spin(atol(words[2]));
	} else if (!strcmp(mode, "chain")) {
		link_of_chain(NULL);
		pause();
	} else if (!strcmp(mode, "tree")) {
		tree(atoi(words[2]));
	} else if (!strcmp(mode, "branch")) {
		live_and_exit(strtoul(words[2], NULL, 10), atoi(words[4]));
	}
	return 0;
}
