/* Without arguments the program lists its cases. With a name it runs that case. */
#include "suite.h"

#include <inttypes.h>
#include <sanitizer/common_interface_defs.h>
#include <sys/mman.h>

static struct {
	const char *name;
	void (*run)(void);
} cases[128];
static size_t case_count;

void add_case(const char *name, void (*run)(void))
{
	cases[case_count].name = name;
	cases[case_count++].run = run;
}

static int log_file = -1;

static const char *log_text(void)
{
	static char text[1 << 22];
	ssize_t len = pread(log_file, text, sizeof text - 1, 0);

	text[len < 0 ? 0 : len] = 0;
	return text;
}

static void show_log(void)
{
	fputs(log_text(), stdout);
}

void capture_log(const char *level)
{
	OK(level ? setenv("FI_LOG_LEVEL", level, 1) : unsetenv("FI_LOG_LEVEL"));
	OK(unsetenv("FI_LOG_PROV"));
	log_file = memfd_create("log", MFD_CLOEXEC);
	EQ(dup2(log_file, STDERR_FILENO), STDERR_FILENO);
	__sanitizer_set_death_callback(show_log);
}

bool logged(const char *text)
{
	return strstr(log_text(), text);
}

void equal(const char *file, int line, const char *what, int64_t got, int64_t want)
{
	if (got == want)
		return;
	printf("%s:%d: %s: got %" PRId64 ", want %" PRId64 "\n", file, line, what, got, want);
	__sanitizer_print_stack_trace();
	show_log();
	_exit(1);
}

static char *buffers[4096];
static size_t buffer_count;

char *zeros(size_t len)
{
	return buffers[buffer_count++] = calloc(len + 1, 1);
}

char *pattern(size_t len)
{
	char *buf = zeros(len);
	uint32_t state = buffer_count;

	for (size_t i = 0; i < len; i++) {
		state = state * 1664525 + 1013904223;
		buf[i] = state >> 24 | 1; /* never zero */
	}
	return buf;
}

int main(int argc, char **argv)
{
	setvbuf(stdout, NULL, _IONBF, 0);
	alarm(60); /* for a call that never returns */
	if (argc > 1 && !strcmp(argv[1], "--child"))
		run_child();
	for (size_t i = 0; i < case_count; i++) {
		if (argc == 1) {
			puts(cases[i].name);
		} else if (!strcmp(argv[1], cases[i].name)) {
			cases[i].run();
			close_all();
			while (buffer_count)
				free(buffers[--buffer_count]);
			return 0;
		}
	}
	if (argc > 1)
		printf("there is no case %s\n", argv[1]);
	return argc > 1;
}
