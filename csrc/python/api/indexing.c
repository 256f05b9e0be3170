#include "python/api/indexing.h"

PyMethodDef indexing_functions[] = {
    {0},
};
