/* Files in memory. */
#ifndef PS_MAPPING_H
#define PS_MAPPING_H

#include "platform/platform.h"

/* Maps the first `n_bytes` of a file, read-only, or returns NULL with errno set. The descriptor
 * may then be closed, so a model of many shards does not use up the process's descriptors. */
char *ps_map_file(int descriptor, size_t n_bytes);
void ps_unmap_file(char *start, size_t n_bytes);

/* Takes the pages of part of a mapped file out of the process's resident memory. They stay
 * readable: the system brings them back from its cache or the file. */
void ps_release_pages(const char *start, size_t n_bytes);

#endif
