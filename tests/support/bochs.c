#include "support/bochs.h"

#if defined(__x86_64__) && defined(__linux__)

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "base/basics.h"

// The layout of memory, the orders and the frame are those of bochs_rom.s.
enum { ROOT_TABLE = 0x1000, FRAME_END = 0x8200, ORDERS = 0x9000, DETOUR = 0xa000, MAX_ORDERS = 42 };
enum { STOP, LOAD, SAVE, FILL, RESUME };
enum { INVALID_INSTRUCTION = 6, PAGE_FAULT = 14 };

typedef struct {
  uint64_t thread_storage, exception, fault_address;
  uint64_t r15, r14, r13, r12, r11, r10, r9, r8, rdi, rsi, rbp, rbx, rdx, rcx, rax;
  uint64_t error_code, rip, cs, flags, rsp, ss;
} frame;

enum { SECTOR = 512, PAGE = 4096, FIRST_PAGE = 0x100000 / PAGE, PAGE_COUNT = 63 * 128 };
enum { PRESENT = 1, WRITABLE = 2, PAGES_AHEAD = 8, STACK_BYTES = 8 << 20, MAPS_BYTES = 1 << 20 };

// The emulated code never touches this, so writing its pages back cannot undo a change here.
typedef struct {
  int commands, replies;
  bool is_busy;
  char *disk, *stack;
  int order_count, next_page;
  char *dirty[PAGE_COUNT]; // By physical page: where it belongs, if it has been written.
  char maps[MAPS_BYTES];
} emulator;

static emulator *running;

static void *pointer_to(uint64_t address) {
  void *pointer;
  memcpy(&pointer, &address, sizeof pointer);
  return pointer;
}

static frame *frame_of(const emulator *e) { return (frame *)(e->disk + FRAME_END) - 1; }

static bool await_prompt(const emulator *e) {
  static const char prompt[] = "<bochs:";
  char text[1024];
  size_t matched = 0;
  for (ssize_t size; (size = read(e->replies, text, sizeof text)) > 0;)
    for (ssize_t i = 0; i < size; i++) {
      matched = text[i] == prompt[matched] ? matched + 1 : 0;
      if (!prompt[matched]) return true;
    }
  return false;
}

static bool proceed(const emulator *e) {
  return write(e->commands, "c\n", 2) == 2 && await_prompt(e);
}

// Orders wait until the list is full or ends. Returns false if the emulator has gone.
static bool order(emulator *e, int kind, uint64_t count, uint64_t address, uint64_t value) {
  uint64_t words[] = {(uint64_t)kind | count << 8, address, value};
  memcpy(e->disk + ORDERS + e->order_count++ * sizeof words, words, sizeof words);
  if (kind != STOP && kind != RESUME)
    return e->order_count < MAX_ORDERS - 1 || order(e, STOP, 0, 0, 0);
  e->order_count = 0;
  return proceed(e);
}

static void write_back(emulator *e) {
  for (uint64_t page = FIRST_PAGE; page < (uint64_t)e->next_page; page++)
    if (e->dirty[page]) order(e, SAVE, PAGE / SECTOR, page * PAGE, 0);
  order(e, STOP, 0, 0, 0);
  for (int page = FIRST_PAGE; page < e->next_page; page++)
    if (e->dirty[page]) memcpy(e->dirty[page], e->disk + (ptrdiff_t)page * PAGE, PAGE);
}

static void forget_pages(emulator *e) {
  e->next_page = FIRST_PAGE;
  memset(e->disk + ROOT_TABLE, 0, PAGE);
  order(e, FILL, PAGE / 8 - 1, ROOT_TABLE + 8, 0);
  int file = open("/proc/self/maps", O_RDONLY);
  size_t size = 0;
  for (ssize_t more; (more = read(file, e->maps + size, MAPS_BYTES - 1 - size)) > 0;)
    size += (size_t)more;
  e->maps[size] = 0;
  close(file);
}

// Returns the letters of the protection, or null, and where the mapping ends.
static const char *find_mapping(emulator *e, uint64_t address, uint64_t *end) {
  for (char *line = e->maps; *line; line = strchr(line, '\n') + 1) {
    uint64_t begin = strtoull(line, &line, 16);
    *end = strtoull(line + 1, &line, 16);
    if (address >= begin && address < *end) return line + 1;
  }
  return NULL;
}

static uint64_t new_page(emulator *e) {
  e->dirty[e->next_page] = NULL;
  return (uint64_t)e->next_page++ * PAGE;
}

static void set_entry(emulator *e, uint64_t *entry, uint64_t value) {
  *entry = value;
  order(e, FILL, 1, (uint64_t)((char *)entry - e->disk), value);
}

static uint64_t *page_entry(emulator *e, uint64_t address) {
  uint64_t table = ROOT_TABLE;
  for (int shift = 39;; shift -= 9) {
    uint64_t *entry = (uint64_t *)(e->disk + table) + (address >> shift & 511);
    if (shift == 12) return entry;
    if (!*entry) {
      table = new_page(e);
      memset(e->disk + table, 0, PAGE);
      order(e, FILL, PAGE / 8, table, 0);
      set_entry(e, entry, table | PRESENT | WRITABLE);
    }
    table = *entry / PAGE * PAGE;
  }
}

// A page is read-only until its first write, which shows that it has to go back.
static void map_page(emulator *e, uint64_t address, bool is_write) {
  uint64_t *entry = page_entry(e, address), physical = *entry / PAGE * PAGE;
  if (*entry & (is_write ? WRITABLE : PRESENT)) return;
  if (!physical) {
    physical = new_page(e);
    memcpy(e->disk + physical, pointer_to(address), PAGE);
    order(e, LOAD, PAGE / SECTOR, physical, 0);
  }
  if (is_write) e->dirty[physical / PAGE] = pointer_to(address);
  set_entry(e, entry, physical | PRESENT | (is_write ? WRITABLE : 0));
}

static bool serve_fault(emulator *e, const frame *f) {
  uint64_t address = f->fault_address / PAGE * PAGE, end;
  bool is_write = f->error_code & WRITABLE;
  if (e->next_page + 4 * (PAGES_AHEAD + 1) > PAGE_COUNT) {
    write_back(e);
    forget_pages(e);
  }
  const char *protection = find_mapping(e, address, &end);
  if (!protection || protection[is_write] == '-') return false;
  // A sweep through an array gets several pages at a time. None may be of this thread's stack.
  uint64_t before = *page_entry(e, address - PAGE);
  bool is_sweep =
      before & (is_write ? WRITABLE : PRESENT) && protection[1] == 'w' && end < (uintptr_t)&end;
  for (int i = 0; i < (is_sweep ? PAGES_AHEAD : 1) && address < end; i++, address += PAGE)
    map_page(e, address, is_write);
  return true;
}

static bool serve_system_call(emulator *e, frame *f) {
  if (f->rip < DETOUR + SECTOR || memcmp(pointer_to(f->rip), "\x0f\x05", 2) != 0) return false;
  write_back(e);
  long result = syscall((long)f->rax, f->rdi, f->rsi, f->rdx, f->r10, f->r8, f->r9);
  f->rax = (uint64_t)(result == -1 ? -errno : result);
  f->rip += 2;
  forget_pages(e);
  order(e, LOAD, 1, FRAME_END - SECTOR, 0);
  return true;
}

// vpxord zmm`to`, zmm`to`, zmm`from`
static uint8_t *put_xor(uint8_t *code, int to, int from) {
  uint8_t bytes[] = {0x62,
                     (uint8_t)(0xf1 ^ (to & 8) << 4 ^ (to & 16) ^ (from & 24) << 2),
                     (uint8_t)(0x7d ^ (to & 15) << 3),
                     (uint8_t)(0x48 ^ to >> 4 << 3),
                     0xef,
                     (uint8_t)(0xc0 | (to & 7) << 3 | (from & 7))};
  return mempcpy(code, bytes, sizeof bytes);
}

static uint8_t *put_swap(uint8_t *code, int low) {
  return put_xor(put_xor(put_xor(code, low, low + 16), low + 16, low), low, low + 16);
}

// Bochs 2.7 refuses a gather or scatter whose index is in one of the upper 16 registers. This runs
// it with that register and its lower twin exchanged.
static bool serve_high_index(emulator *e, frame *f) {
  const uint8_t *old = pointer_to(f->rip);
  if (f->rip < DETOUR + SECTOR || old[0] != 0x62 || (old[1] & 3) != 2 || old[3] & 8 ||
      ((old[4] & 0xfc) != 0x90 && (old[4] & 0xfc) != 0xa0))
    return false;
  int index = (old[6] >> 3 & 7) | (~old[1] >> 3 & 8), data = (old[5] >> 3 & 7) | (~old[1] >> 4 & 8);
  size_t size = 7 + (old[5] >> 6 == 2 ? 4 : old[5] >> 6);
  uint8_t *copy = put_swap((uint8_t *)e->disk + DETOUR, index);
  uint8_t *code = put_swap(mempcpy(copy, old, size), index);
  copy[3] |= 8;
  if (data == index) copy[1] ^= 16;
  f->rip += size;
  memcpy(mempcpy(code, "\xff\x25\0\0\0\0", 6), &f->rip, sizeof f->rip); // jmp [rip]
  f->rip = DETOUR;
  order(e, LOAD, 1, DETOUR, 0);
  order(e, LOAD, 1, FRAME_END - SECTOR, 0);
  return true;
}

static rp_status describe_fault(emulator *e, const frame *f) {
  uint64_t code = 0, end;
  if (find_mapping(e, f->rip, &end) && end - f->rip >= sizeof code)
    memcpy(&code, pointer_to(f->rip), sizeof code);
  return rp_error(RP_INTERNAL,
                  "exception %" PRIu64 " under Bochs at %#" PRIx64 " (%016" PRIx64
                  "), last touching %#" PRIx64,
                  f->exception, f->rip, __builtin_bswap64(code), f->fault_address);
}

__attribute__((noinline)) static rp_status serve(emulator *e, uint64_t function, void *argument) {
  static const uint64_t nowhere = (uint64_t)-PAGE;
  char *top = e->stack + STACK_BYTES - sizeof nowhere;
  memcpy(top, &nowhere, sizeof nowhere);
  frame *f = frame_of(e);
  *f = (frame){
      .rdi = (uintptr_t)argument, .rip = function, .cs = 8, .flags = 2, .rsp = (uintptr_t)top};
  __asm__("mov %%fs:0, %0" : "=r"(f->thread_storage));
  forget_pages(e);
  order(e, LOAD, 1, FRAME_END - SECTOR, 0);
  while (order(e, RESUME, 0, 0, 0)) {
    if (f->rip == nowhere) {
      write_back(e);
      return RP_OK;
    }
    if (!(f->exception == PAGE_FAULT && serve_fault(e, f)) &&
        !(f->exception == INVALID_INSTRUCTION &&
          (serve_system_call(e, f) || serve_high_index(e, f))))
      return describe_fault(e, f);
  }
  return rp_error(RP_INTERNAL, "Bochs has ended");
}

rp_status bochs_call(void (*function)(void *), void *argument) {
  // A caller that was killed for taking too long has left its emulator running.
  if (running->is_busy && bochs_start()) return rp_error(RP_INTERNAL, "Bochs does not restart");
  emulator *e = running;
  // Keeps the server's frames off the pages of the callers', which the function may write.
  volatile char gap[2 * PAGE];
  gap[0] = e->is_busy = true;
  rp_status status = serve(e, (uintptr_t)function, argument);
  e->is_busy = !gap[0];
  return status;
}

static bool write_configuration(const char *folder) {
  char command[1024];
  snprintf(command, sizeof command,
           "as tests/support/bochs_rom.s -o %s/rom && cd %s && objcopy -O binary rom && "
           "printf '%%s\\n' >bochsrc 'megs: 32' 'romimage: file=rom' 'display_library: term' "
           "'cpu: model=corei7_skylake_x, ips=1000000, reset_on_triple_fault=0' 'pci: enabled=0' "
           "'vga: update_freq=1, realtime=1' 'ata0-master: type=disk, path=disk' 'log: /dev/null' "
           "'magic_break: enabled=1' 'panic: action=fatal' 'sound: driver=dummy' "
           "'plugin_ctrl: speaker=0, serial=0, parallel=0'",
           folder, folder);
  return system(command) == 0;
}

static bool map_disk(emulator *e, const char *folder) {
  char path[64];
  snprintf(path, sizeof path, "%s/disk", folder);
  size_t size = (size_t)PAGE_COUNT * PAGE;
  int file = open(path, O_RDWR | O_CREAT, 0600);
  e->disk = ftruncate(file, (off_t)size) == 0
                ? mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0)
                : MAP_FAILED;
  close(file);
  return e->disk != MAP_FAILED;
}

static bool launch(emulator *e, const char *folder) {
  int commands[2], replies[2];
  if (pipe2(commands, O_CLOEXEC) != 0 || pipe2(replies, O_CLOEXEC) != 0) return false;
  if (fork() == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    dup2(commands[0], STDIN_FILENO);
    dup2(replies[1], STDOUT_FILENO);
    dup2(replies[1], STDERR_FILENO);
    setenv("TERM", "dumb", 1);
    if (chdir(folder) == 0) execlp("bochs", "bochs", "-q", "-f", "bochsrc", NULL);
    _exit(1);
  }
  close(commands[0]);
  close(replies[1]);
  e->commands = commands[1];
  e->replies = replies[0];
  return await_prompt(e) && proceed(e);
}

const char *bochs_start(void) {
  if ((uintptr_t)&running >> 39 == 0) return "Bochs needs a position-independent executable";
  char folder[] = "/tmp/redpoll-XXXXXX", command[64];
  emulator *e = mmap(NULL, sizeof *e, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (e == MAP_FAILED || !mkdtemp(folder)) return "Bochs needs memory and a temporary folder";
  e->stack = mmap(NULL, STACK_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  signal(SIGPIPE, SIG_IGN);
  bool has_started = e->stack != MAP_FAILED && write_configuration(folder) && map_disk(e, folder) &&
                     launch(e, folder);
  snprintf(command, sizeof command, "rm -r %s", folder);
  if (system(command) != 0 || !has_started)
    return "needs GNU binutils, and Bochs with its debugger and terminal display";
  running = e;
  return NULL;
}

#else

const char *bochs_start(void) { return "Bochs can stand in only for x86-64 Linux"; }

rp_status bochs_call(void (*function)(void *), void *argument) {
  (void)function;
  (void)argument;
  return rp_error(RP_UNIMPLEMENTED, "%s", bochs_start());
}

#endif
