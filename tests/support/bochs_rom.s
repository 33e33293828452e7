# The firmware of the machine that bochs.c drives. It enters 64-bit mode with AVX-512 enabled, and
# then only carries out orders. Its disk mirrors its memory: sector n belongs at address 512 n.
# Every exception saves the registers to the disk and stops in the debugger, which wakes the host.
        .set ROM, 0xf0000
        .set ROOT_TABLE, 0x1000
        .set FRAME, 0x8000
        .set FRAME_END, FRAME + 512
        .set ORDERS, 0x9000
        .set ORDER_SECTORS, 2
        .set LOAD, 1
        .set SAVE, 2
        .set FILL, 3
        .set RESUME, 4
        .set DISK, 0x1f0

        .code16
rom:    cli
        xor %ax, %ax
        mov %ax, %ds
        # The first gigabyte is mapped to itself, in large pages.
        movl $0x2003, ROOT_TABLE
        movl $0x3003, 0x2000
        mov $0x3000, %bx
        mov $0x83, %eax
1:      mov %eax, (%bx)
        add $0x200000, %eax
        add $8, %bx
        cmp $0x4000, %bx
        jne 1b
        lgdtl %cs:segments_pointer - rom
        mov $0x40620, %eax              # PAE, SSE and XSAVE
        mov %eax, %cr4
        mov $ROOT_TABLE, %eax
        mov %eax, %cr3
        mov $0xc0000080, %ecx
        mov $0x100, %eax                # Long mode, in which SYSCALL stays an invalid instruction
        xor %edx, %edx
        wrmsr
        mov $0x80010023, %eax           # Paging, with write protection
        mov %eax, %cr0
        ljmpl $8, $ROM + long_mode - rom

        .code64
long_mode:
        lidt gates_pointer(%rip)
        mov $16, %ax
        ltr %ax
        xor %ecx, %ecx
        mov $0xe7, %eax                 # All vector and mask registers
        xsetbv

stop:   xchg %bx, %bx
        mov $ORDERS, %edi
        mov $ORDER_SECTORS, %ebx
        mov $LOAD, %ebp
        jmp 1f

        # An order is three 64-bit words: kind + 256 * count, an address, and a value to fill with.
next:   movzbl (%r15), %ebp
        mov 1(%r15), %ebx
        mov 8(%r15), %rdi
        mov 16(%r15), %rax
        add $24, %r15
        test %ebp, %ebp
        jz stop
        cmp $RESUME, %ebp
        je resume
        cmp $FILL, %ebp
        jne transfer
        mov %ebx, %ecx
        rep stosq
        jmp next
1:      mov $ORDERS, %r15d

        # Moves %ebx sectors, at most 255, at the address %rdi.
transfer:
        mov %rdi, %rsi
        mov %edi, %eax
        shr $9, %eax
        shl $8, %eax
        mov %bl, %al
        mov $DISK + 2, %edx
        .rept 4
        out %al, %dx
        shr $8, %eax
        inc %edx
        .endr
        mov $0xe0, %al
        out %al, %dx
        inc %edx
        lea 1(%rbp), %eax               # The commands are 0x20 and 0x30.
        shl $4, %eax
        out %al, %dx
1:      mov $DISK + 7, %edx
        in %dx, %al
        and $0x88, %al
        cmp $8, %al                     # Not busy, and ready for data
        jne 1b
        mov $DISK, %edx
        mov $128, %ecx
        cmp $LOAD, %ebp
        jne 2f
        rep insl
2:      rep outsl
        dec %ebx
        jnz 1b
        jmp next

resume: mov %cr3, %rax
        mov %rax, %cr3
        mov $FRAME_END - 24 * 8, %esp
        pop %rax
        mov %rax, %rdx
        shr $32, %rdx
        mov $0xc0000100, %ecx           # The base of thread-local storage
        wrmsr
        add $16, %rsp
        .irp r, r15, r14, r13, r12, r11, r10, r9, r8, rdi, rsi, rbp, rbx, rdx, rcx, rax
        pop %\r
        .endr
        add $8, %rsp
        iretq

trap:   mov $FRAME_END - 6 * 8, %esp    # Whether or not an error code was pushed
        .irp r, rax, rcx, rdx, rbx, rbp, rsi, rdi, r8, r9, r10, r11, r12, r13, r14, r15
        push %\r
        .endr
        mov %cr2, %rax
        push %rax
        cld
        mov $FRAME, %edi
        mov $1, %ebx
        mov $SAVE, %ebp
        mov $ROM + no_orders - rom, %r15d
        jmp transfer

        .balign 32
entries:
        .rept 32
        movq $(. - entries) / 32, FRAME_END - 23 * 8
        jmp.d32 trap
        .org . + 15
        .endr

gates:  .rept 32
        .short entries - rom + 2 * (. - gates), 8, 0x8e01, ROM >> 16, 0, 0, 0, 0
        .endr
task:   .org task + 36
        .quad FRAME_END                 # Exceptions get a stack of their own, sparing the red zone.
        .org task + 104
segments:
        .quad 0, 0x00209b0000000000
        .short 103, task - rom, 0x8900 + (ROM >> 16), 0, 0, 0, 0, 0
no_orders:
        .quad 0, 0, 0
segments_pointer:
        .short 31
        .long ROM + segments - rom
gates_pointer:
        .short 32 * 16 - 1
        .quad ROM + gates - rom

        .org 0xfff0
        .code16
        ljmp $ROM >> 4, $0
        .org 0x10000
