"""Makes Wine refuse to delete a mapped file, as Windows does. It refuses to replace one already."""

import os
from nt import replace, unlink


def strict_unlink(path, *, dir_fd=None):
    if os.path.isfile(path):
        spare = os.fsdecode(path) + ".spare"
        open(spare, "wb").close()
        try:
            replace(spare, path)
        except OSError:
            unlink(spare)
            raise
    unlink(path, dir_fd=dir_fd)


os.unlink = os.remove = strict_unlink
