/* A container's share of the processor, from Linux's control groups of version 1 or 2. */
#include "platform/platform.h"

#ifdef __linux__

#include <limits.h>
#include <stdio.h>
#include <string.h>

enum { MAX_PATH = 1024 };

static FILE *open_in(const char *folder, const char *name) {
    char path[MAX_PATH];
    return snprintf(path, sizeof path, "%s/%s", folder, name) < MAX_PATH ? fopen(path, "re") : NULL;
}

/* Reads up to two numbers from the start of a file. The others stay as they are. */
static void read_numbers(const char *folder, const char *name, long long *first,
                         long long *second) {
    FILE *file = open_in(folder, name);
    if (!file) return;
    if (fscanf(file, "%18lld", first) == 1 && second && fscanf(file, "%18lld", second) != 1)
        *second = 0;
    fclose(file);
}

/* A group may run for `quota` in each `period`. With no limit, the quota is "max" or -1. */
static int quota_of_group(const char *folder, bool is_version_2) {
    long long quota = 0, period = 0;
    if (is_version_2) {
        read_numbers(folder, "cpu.max", &quota, &period);
    } else {
        read_numbers(folder, "cpu.cfs_quota_us", &quota, NULL);
        read_numbers(folder, "cpu.cfs_period_us", &period, NULL);
    }
    return quota > 0 && period > 0 ? (int)PS_MIN((quota - 1) / period + 1, INT_MAX) : INT_MAX;
}

/* The least quota of a group and of those above it. A container may be told its group's full path
 * but have that group mounted at the top, so folders that are missing do not end the search. */
static int quota_along(const char *root, const char *mount, char *group, bool is_version_2) {
    int least = INT_MAX;
    for (char *end = group + strlen(group); end; end = strrchr(group, '/')) {
        char folder[MAX_PATH];
        *end = '\0';
        if (snprintf(folder, sizeof folder, "%s/sys/fs/cgroup/%s%s", root, mount, group) >=
            MAX_PATH)
            continue;
        const int quota = quota_of_group(folder, is_version_2);
        least = PS_MIN(least, quota);
    }
    return least;
}

static bool lists_cpu(const char *controllers) {
    for (const char *at = controllers; (at = strstr(at, "cpu")); at++)
        if ((at == controllers || at[-1] == ',') && (at[3] == ',' || !at[3])) return true;
    return false;
}

/* Each line is "number:controllers:group". Version 2 lists no controllers, and version 1 is
 * mounted in a folder of their names, to which "cpu" is a link. */
int ps_cpu_quota(const char *root) {
    FILE *file = open_in(root, "proc/self/cgroup");
    if (!file) return INT_MAX;
    int least = INT_MAX;
    for (char line[MAX_PATH]; fgets(line, sizeof line, file);) {
        line[strcspn(line, "\n")] = '\0';
        char *controllers = strchr(line, ':');
        char *group = controllers ? strchr(++controllers, ':') : NULL;
        if (!group) continue;
        *group++ = '\0';
        if (*controllers && !lists_cpu(controllers)) continue;
        const int quota = quota_along(root, *controllers ? "cpu" : "", group, !*controllers);
        least = PS_MIN(least, quota);
    }
    fclose(file);
    return least;
}

#endif
