#include "support/compiled.h"

#include <sys/mman.h>
#include <unistd.h>

#include "compiler/compiler.h"
#include "compiler/signature.h"
#include "read/read.h"
#include "support/machines.h"

enum { FILLER = 0xa5 };

// Memory between two pages that cannot be touched, and as close to one as its alignment allows. The
// trial's process ends soon, so nothing unmaps it.
typedef struct {
  unsigned char *first, *data, *end;
} fenced;

// qemu refuses an empty range.
static bool protect(void *pages, size_t size_bytes, int rights) {
  return size_bytes == 0 || mprotect(pages, size_bytes, rights) == 0;
}

static fenced new_fenced(rp_arena *arena, rp_type type, int64_t alignment, bool is_at_end) {
  int64_t page = sysconf(_SC_PAGESIZE), bytes = rp_round_up(rp_type_bytes(type), alignment);
  size_t inner = (size_t)rp_round_up(bytes, page);
  unsigned char *base =
      mmap(NULL, inner + 2 * (size_t)page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  RP_ASSERT(arena, base != MAP_FAILED && protect(base + page, inner, PROT_READ | PROT_WRITE));
  fenced memory = {base + page, base + page, base + page + inner};
  memset(memory.first, FILLER, inner);
  if (is_at_end) memory.data = memory.end - bytes;
  return memory;
}

// Read-only, so that a write is a crash.
static void *place_argument(rp_arena *arena, rp_tensor x, bool is_at_end) {
  fenced memory =
      new_fenced(arena, x.type, rp_element_bytes(rp_real_element(x.type.element)), is_at_end);
  memcpy(memory.data, x.data, (size_t)rp_type_bytes(x.type));
  RP_ASSERT(arena, protect(memory.first, (size_t)(memory.end - memory.first), PROT_READ));
  return memory.data;
}

static void require_untouched(rp_arena *arena, const char *what, const unsigned char *from,
                              const unsigned char *to) {
  for (; from < to; from++)
    if (*from != FILLER) rp_fail(arena, RP_INTERNAL, "%s was written out of bounds", what);
}

static void require_ok(rp_arena *arena, rp_status status, const rp_compiler *compiler) {
  if (status) rp_throw(arena, rp_annotate(status, "for %s", compiler->target.name));
}

// As if the program closed over every argument that it does not donate.
static rp_status compile_with_constants(rp_arena *arena, const rp_compiler *compiler, rp_bytes text,
                                        rp_program **out) {
  static const rp_attr unit = {RP_ATTR_UNIT}, *items[] = {&unit};
  static rp_bytes names[] = {{"jax.const", sizeof "jax.const" - 1}};
  static const rp_attr mark = {RP_ATTR_DICT, .items = items, .names = names, .count = 1};
  rp_module *module = rp_read_module(arena, text, "random.mlir");
  const bool *is_donated = rp_donated_parameters(module);
  size_t count = module->main->body->parameters.count;
  const rp_attr **attrs = RP_NEW_ARRAY(arena, const rp_attr *, count);
  for (size_t i = 0; i < count; i++)
    attrs[i] = is_donated[i] ? module->main->parameter_attrs[i] : &mark;
  module->main->parameter_attrs = attrs;
  return rp_compile_module(compiler, module, out);
}

// `first` has no data in the first run, which fills it.
static void check_run(rp_arena *arena, const trial *t, const rp_compiler *compiler,
                      rp_tensor *first) {
  const rp_region *main = t->program.module->main->body;
  bool is_at_end = compiler->options.threads == 1;
  rp_program *program;
  require_ok(arena,
             compiler->request ? compile_with_constants(arena, compiler, t->text, &program)
                               : rp_compile(compiler, t->text, "random.mlir", &program),
             compiler);

  void **arguments = RP_NEW_ARRAY(arena, void *, main->parameters.count);
  for (size_t p = 0; p < main->parameters.count; p++)
    arguments[p] = place_argument(arena, t->program.arguments[p], is_at_end);
  fenced *memory = RP_NEW_ARRAY(arena, fenced, main->results.count);
  void **results = RP_NEW_ARRAY(arena, void *, main->results.count);
  for (size_t r = 0; r < main->results.count; r++) {
    memory[r] = new_fenced(arena, t->expected[r].type, RP_BUFFER_ALIGNMENT, is_at_end);
    results[r] = memory[r].data;
  }
  run_program_on(arena, compiler->target.isa, program, arguments, results);
  rp_program_release(program);

  for (size_t r = 0; r < main->results.count; r++) {
    rp_type type = t->expected[r].type;
    const char *what = rp_format(arena, "with %s on %d threads, result %zu", compiler->target.name,
                                 compiler->options.threads, r);
    require_untouched(arena, what, memory[r].first, memory[r].data);
    require_untouched(arena, what, memory[r].data + rp_type_bytes(type), memory[r].end);
    // The expected results are those with subnormals kept.
    if (compiler->options.keep_subnormals && !is_emulated(RP_ISA_AVX2))
      require_close(arena, what, t->expected[r], results[r], t->program.tolerances[r]);
    if (!first[r].data) first[r] = (rp_tensor){type, results[r]};
    require_close(arena, rp_format(arena, "unlike in the first run, %s", what), first[r],
                  results[r], (tolerance){0});
  }
}

void check_compiled(rp_arena *arena, const trial *t) {
  static const rp_options runs[] = {
      {.threads = 1, .keep_subnormals = true, .verify = true, .tiles = RP_TILE_NEVER},
      {.threads = 1, .keep_subnormals = true, .tiles = RP_TILE_ALWAYS},
      {.threads = 5, .keep_subnormals = true, .verify = true, .tiles = RP_TILE_ALWAYS},
      {.threads = 3, .keep_subnormals = true},
      {.threads = 2},
      {.threads = 7, .keep_subnormals = true},
      {.threads = 64}};
  static const rp_compile_options request = {0};
  size_t count = t->program.module->main->body->results.count;
  rp_tensor *first[] = {RP_NEW_ARRAY(arena, rp_tensor, count),
                        RP_NEW_ARRAY(arena, rp_tensor, count)};
  expect_half_floats(strstr(t->text.data, "xf16") || strstr(t->text.data, "<f16"));
  for (rp_isa isa = RP_ISA_NONE + 1; isa < RP_ISA_COUNT; isa++)
    for (size_t i = 0; i < (is_any_emulated() ? 1 : RP_COUNT_OF(runs)) && can_run(isa); i++) {
      rp_compiler compiler = {rp_target_for(isa), runs[i]};
      compiler.runs_here = i > 1;
      if (i == 2 || i == 5) compiler.request = &request;
      if (i % 2) compiler.target.narrow_dots |= rp_host_narrow_dots(isa);
      check_run(arena, t, &compiler, first[runs[i].keep_subnormals]);
    }
}
