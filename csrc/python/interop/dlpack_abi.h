/* How version 1 of the DLPack standard hands a tensor from one library to another. */
#ifndef PS_DLPACK_ABI_H
#define PS_DLPACK_ABI_H

#include "python/support/python_api.h"
#include "layout/dlpack.h"

enum { DL_READ_ONLY = 1, DL_IS_COPIED = 2, DL_SUBBYTE_PADDED = 4 };
enum { DL_MAJOR = 1, DL_MINOR = 1 };

typedef struct dl_legacy {
    dl_tensor tensor;
    void *context;
    void (*deleter)(struct dl_legacy *);
} dl_legacy;

typedef struct dl_versioned {
    uint32_t major, minor;
    void *context;
    void (*deleter)(struct dl_versioned *);
    uint64_t flags;
    dl_tensor tensor;
} dl_versioned;

/* A library's table of C functions, as far as we use it. Each returns 0 on success. */
typedef struct {
    uint32_t major, minor;
    void *older_table, *allocate;
    int (*export_owned)(void *object, dl_versioned **result);
    int (*import_owned)(dl_versioned *tensor, void **result);
    int (*export_borrowed)(void *object, dl_tensor *result);
} dl_exchange;

#define DL_LEGACY_NAME "dltensor"
#define DL_VERSIONED_NAME "dltensor_versioned"

#endif
