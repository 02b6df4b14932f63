from answers import slip

WAIT, ARRIVE = "ptx::wait_for_products<0>(sums);", "ptx::arrive(empty[s]);"
THEN = "\n" + 12 * " "

WRONG = {
    "20.1": [
        slip("(lap + 1) % 2", "lap % 2", "is the parity wrong?"),
        slip(WAIT + THEN + ARRIVE, ARRIVE + THEN + WAIT, "must wait_for_products and then say so"),
        slip(ARRIVE, f"if (threadIdx.x == 0) {ARRIVE}", "1 of its 128 arrivals"),
    ],
    "20.2": [
        slip("ptx::sync_cluster();  // Both", "__syncthreads();  //", "sync_cluster() after that"),
        slip("sizeof(rows)", "sizeof(rows[0])", "announce all of the bytes"),
        slip("0b11", "1 << rank", "told of 256 bytes and has received 128"),
        slip("{0, rank, 0}", "{0, 0, 0}", "both rows"),
    ],
    "20.3": [
        slip(" and 2 * n % 16 == 0", "", "8 elements that are not in the result"),
        slip("2 * n % 16", "n % 16", "Which sizes are in bytes?"),
        slip("address % 16 == 0 and ", "", "begins 8 bytes past"),
        slip("stride % 16 == 0 and ", "", "strides (40, 2)"),
    ],
}
