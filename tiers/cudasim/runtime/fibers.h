// A fiber is a function with a stack of its own, which can stop halfway and go on later. Each
// simulated thread is one. This is the only part of the runtime that depends on the CPU.
#pragma once

namespace simulator {

constexpr size_t STACK_BYTES = 256 << 10;

// Push the registers that a function must preserve, and leave the stack pointer in `*from`. Then
// take `to` as the stack pointer, and pop them. It returns when somebody switches back.
// The frame is what it pops, in words. One of them is the address that it returns to.
#if defined(__x86_64__)
// It is called as on Linux, so on Windows its caller saves the further registers that must last.
extern "C" __attribute__((sysv_abi)) void switch_stacks(void** from, void* to) asm("switch_stacks");

#ifdef _WIN32
// Windows keeps the two ends of a thread's stack at %gs:8 and %gs:16, and its own code reads them.
// A function may also use the four words above its return address.
constexpr int FRAME_WORDS = 14, RETURN_WORD = 8;
#define PUSH_ENDS "pushq %gs:8; pushq %gs:16"
#define POP_ENDS "popq %gs:16; popq %gs:8"
#else
constexpr int FRAME_WORDS = 8, RETURN_WORD = 6;
#define PUSH_ENDS ""
#define POP_ENDS ""
#endif
asm(R"(
    .text
    .p2align 4
switch_stacks:
    .irp register, rbp, rbx, r12, r13, r14, r15
    pushq %\register
    .endr
    )" PUSH_ENDS R"(
    movq %rsp, (%rdi)
    movq %rsi, %rsp
    )" POP_ENDS R"(
    .irp register, r15, r14, r13, r12, rbx, rbp
    popq %\register
    .endr
    retq
)");
#elif defined(__aarch64__) && !defined(_WIN32)
extern "C" void switch_stacks(void** from, void* to) asm("switch_stacks");

constexpr int FRAME_WORDS = 20, RETURN_WORD = 1;
asm(R"(
    .macro each_pair move
    \move x19, x20, [sp, #16]
    \move x21, x22, [sp, #32]
    \move x23, x24, [sp, #48]
    \move x25, x26, [sp, #64]
    \move x27, x28, [sp, #80]
    \move d8, d9, [sp, #96]
    \move d10, d11, [sp, #112]
    \move d12, d13, [sp, #128]
    \move d14, d15, [sp, #144]
    .endm
    .text
    .p2align 4
switch_stacks:
    stp x29, x30, [sp, #-160]!
    each_pair stp
    mov x2, sp
    str x2, [x0]
    mov sp, x1
    each_pair ldp
    ldp x29, x30, [sp], #160
    ret
)");
#else
#error "cudasim can switch stacks only on x86-64, and on arm64 outside Windows"
#endif

// Return a stack pointer, just below `top`, that makes switch_stacks begin to run `function`.
static void* new_fiber(char* bottom, char* top, void (*function)()) {
    void** frame = reinterpret_cast<void**>(top) - FRAME_WORDS;
    std::fill_n(frame, FRAME_WORDS, nullptr);
    frame[RETURN_WORD] = reinterpret_cast<void*>(function);
#ifdef _WIN32
    frame[0] = bottom, frame[1] = top;
#endif
    return frame;
}

}  // namespace simulator
