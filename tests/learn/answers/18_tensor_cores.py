from answers import slip, wrong

WRONG = {
    "18.1": [
        slip("l < pairs; l += 8", "l < 8; l += 8", "For k=48 the left half is wrong"),
        slip("l < pairs; l += 8", "l < k; l += 8", "outside its arrays"),
        slip("(8 * half + g) * pairs", "g * pairs", "needs columns 8 to 15"),
    ],
    "18.2": [
        wrong('place = "9 * line + v"', "its own eight places"),
        wrong('place = "8 * line + (v ^ line)"', "its own eight places"),
        wrong('place = "8 * line + (v ^ line >> 1 & 3)"', "takes 2 passes"),
    ],
    "18.3": [
        slip(" + tf32_product(a, b_small)", "", "from each operand"),
        slip("return ", "return tf32_product(a_small, b_small) + ", "too small to matter"),
        slip("+ tf32_product(a, b)", "+ to_tf32(a) @ to_tf32(b)", "through tf32_product"),
    ],
}
