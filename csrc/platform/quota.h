/* A container's share of the processor. */
#ifndef PS_QUOTA_H
#define PS_QUOTA_H

/* The CPUs' worth of time that Linux's control groups, of version 1 or 2, allow this process,
 * rounded up; INT_MAX if they set no limit. `root` goes before /proc and /sys, and is "" outside
 * tests. */
int ps_cpu_quota(const char *root);

#endif
