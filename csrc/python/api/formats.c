#include "python/api/formats.h"

PyMethodDef formats_functions[] = {
    {0},
};
