/* Looks up bytes in a table of 256 entries, by shuffles. The low and high bytes of 16-bit entries
 * are two tables. The file that includes this defines `byte_table`, load_byte_table and look_up. */

enum { N_ENTRIES = 256, MIN_LOOKUPS = 256 /* fewer do not repay loading the tables */ };

/* The last vector overlaps the one before it, in place of a tail. */
PS_KERNEL(vector_lookup_8) {
    if (n < MIN_LOOKUPS) {
        ps_portable.lookup[0](dst, src, n, params, NULL);
        return;
    }
    byte_table table;
    load_byte_table(&table, params->table);
    for (size_t next = 0; next < n; next += VECTOR_BYTES) {
        const size_t i = PS_MIN(next, n - VECTOR_BYTES);
        vec_store((char *)dst + i, look_up(&table, vec_load((const char *)src + i)));
    }
}

PS_KERNEL(vector_lookup_16) {
    if (n < MIN_LOOKUPS) {
        ps_portable.lookup[1](dst, src, n, params, NULL);
        return;
    }
    char low_bytes[N_ENTRIES], high_bytes[N_ENTRIES];
    for (int i = 0; i < N_ENTRIES; i++) {
        const uint16_t entry = ((const u16 *)params->table)[i];
        low_bytes[i] = (char)entry;
        high_bytes[i] = (char)(entry >> 8);
    }
    byte_table low, high;
    load_byte_table(&low, low_bytes);
    load_byte_table(&high, high_bytes);
    for (size_t next = 0; next < n; next += VECTOR_BYTES) {
        const size_t i = PS_MIN(next, n - VECTOR_BYTES);
        const vec indices = order_for_zip(vec_load((const char *)src + i));
        store_zipped((char *)dst + 2 * i, look_up(&low, indices), look_up(&high, indices), 1);
    }
}

static void install_vector_lookups(ps_kernels *table) {
    table->lookup[0] = vector_lookup_8;
    table->lookup[1] = vector_lookup_16;
}
