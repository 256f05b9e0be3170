#include "python/api/checkpoints.h"

PyMethodDef checkpoints_functions[] = {
    {0},
};
