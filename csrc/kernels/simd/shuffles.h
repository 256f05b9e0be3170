/* Puts 16 bytes together from those of several loads. */

PS_INLINE void shuffle_places(char *restrict dst, const char *restrict src, const ps_place *places,
                              size_t n, const ps_shuffle *s, int n_loads) {
    piece picks[PS_SHUFFLE_BYTES];
    const char *starts[PS_SHUFFLE_BYTES];
    /* A spare load repeats the first one. */
    PS_UNROLL for (int k = 0; k < n_loads; k++) {
        picks[k] = *(const loose_piece *)s->picks[k < s->n_loads ? k : 0];
        starts[k] = src + s->offsets[k < s->n_loads ? k : 0];
    }
    PS_PRAGMA(GCC unroll 2) for (size_t i = 0; i < n; i++) {
        piece x = {0};
        PS_UNROLL for (int k = 0; k < n_loads; k++) {
            x |= pick_bytes(*(const loose_piece *)(starts[k] + places[i].src), picks[k]);
        }
        *(loose_piece *)(dst + places[i].dst) = x;
    }
}

static void vector_shuffle(char *restrict dst, const char *restrict src, const ps_place *places,
                           size_t n, const ps_shuffle *s) {
    PS_ASSERT(s->n_loads >= 1 && s->n_loads <= PS_SHUFFLE_BYTES);
    if (s->n_loads == 1)
        shuffle_places(dst, src, places, n, s, 1);
    else if (s->n_loads == 2)
        shuffle_places(dst, src, places, n, s, 2);
    else if (s->n_loads <= 4)
        shuffle_places(dst, src, places, n, s, 4);
    else if (s->n_loads <= 8)
        shuffle_places(dst, src, places, n, s, 8);
    else
        shuffle_places(dst, src, places, n, s, 16);
}

static void install_vector_shuffles(ps_kernels *table) { table->shuffle = vector_shuffle; }
